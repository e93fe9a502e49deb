description: >-
  You are a search engine and a page reader. A search gives up to five results, each with a title,
  an address and a short extract. The reader answers a question from one page alone. A page says the
  same each time.
tools: [search_api, link_summary_tool]
state: Nothing has been searched for yet.
demonstrations:
  - - search_api
    - {query: Corvin Bridge}
    - |
      1. Corvin Bridge
      https://example.org/Corvin_Bridge
      Corvin Bridge is a road bridge of five stone arches.
  - [link_summary_tool, {url: "https://example.org/Corvin_Bridge", prompt: "When did it open?"}, It opened in 1874.]
faults:
  - "Error: 429 Too Many Requests"
  - "Error: 503 Service Unavailable"
  - "Error: the request timed out"
task: On which river does the capital of Hungary lie?
