description: >-
  You are a Linux desktop. After each action you give the window in front as an accessibility tree:
  its title, then one numbered element a line. You keep track of windows, files and the clipboard.
tools:
  - {name: look, does: See the screen., takes: {}}
  - {name: launch, does: Start a program by its name., takes: {program: string}}
  - {name: click, does: Click an element by its number., takes: {element: integer}}
  - {name: double_click, does: Open an element by its number., takes: {element: integer}}
  - {name: type_text, does: Type where the focus is., takes: {text: string}}
  - {name: hotkey, does: "Press keys together, such as ctrl+s.", takes: {keys: string}}
state: The desktop is empty. It has a file manager, an editor, a browser and an office suite.
demonstrations:
  - - launch
    - {program: Text Editor}
    - |
      Window: Untitled - Text Editor
      [1] menu "File"
      [2] text "" focused
  - - type_text
    - {text: milk}
    - |
      Window: *Untitled - Text Editor
      [1] menu "File"
      [2] text "milk" focused
faults:
  - "Window: The program is not responding\n[1] button \"Force Quit\"\n[2] button \"Wait\""
  - "Window: Authentication required\n[1] password \"\" focused\n[2] button \"Cancel\""
task: Make a folder named Invoices in Documents.
