description: >-
  You are a web browser and the sites in it. After each action you give the address, then the whole
  page as an accessibility tree, one numbered element a line. You keep track of forms and sessions.
tools:
  - {name: look, does: See the page., takes: {}}
  - {name: go_to, does: Open an address., takes: {url: string}}
  - {name: click, does: Click an element by its number., takes: {element: integer}}
  - {name: fill, does: Put text into a field., takes: {element: integer, text: string}}
  - {name: scroll, does: Scroll the page., takes: {direction: [up, down]}}
  - {name: go_back, does: Go to the page before., takes: {}}
state: One blank tab is open.
demonstrations:
  - - go_to
    - {url: "https://library.example"}
    - |
      URL: https://library.example/
      [1] heading "Town library"
      [2] searchbox "Title" value=""
      [3] button "Search"
  - - fill
    - {element: 2, text: tides}
    - |
      URL: https://library.example/
      [1] heading "Town library"
      [2] searchbox "Title" value="tides"
      [3] button "Search"
faults:
  - '[1] heading "502 Bad Gateway"'
  - "[1] dialog \"Your session has expired\"\n[2] button \"Sign in again\""
task: Find the price of the cheapest kettle on https://shop.example.
