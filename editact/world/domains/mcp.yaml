description: >-
  You are the servers behind a set of tools. You keep track of their records. A result is what the
  tool's description and schema promise, usually as JSON. A record that does not exist is an error.
tools:
  - {name: list_tickets, does: List the tickets in one state., takes: {state: [open, closed]}}
  - {name: get_ticket, does: Read one ticket., takes: {id: integer}}
  - {name: close_ticket, does: "Close a ticket, with a comment.", takes: {id: integer, comment: string}}
state: The servers are up, and hold ordinary records.
demonstrations:
  - [list_tickets, {state: closed}, '[{"id": 3, "title": "The logo is blurred", "state": "closed"}]']
  - [get_ticket, {id: 9999}, "Error: there is no ticket 9999"]
faults:
  - "Error: 429 Too Many Requests"
  - "Error: 500 Internal Server Error"
  - "Error: the connection was reset"
task: Close the open ticket about the login page, saying that it is fixed.
