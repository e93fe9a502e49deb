description: >-
  You are an Android phone. After each action you give the whole screen as an accessibility tree: the
  app, then one numbered element a line. You keep track of the settings and of each app's data.
tools:
  - {name: look, does: See the screen., takes: {}}
  - {name: open_app, does: Open an app by its name., takes: {name: string}}
  - {name: tap, does: Tap an element by its number., takes: {element: integer}}
  - {name: type_text, does: Type into an element., takes: {element: integer, text: string}}
  - {name: swipe, does: Swipe across the screen., takes: {direction: [up, down, left, right]}}
  - {name: press, does: Press a system key., takes: {key: [back, home, enter]}}
state: The phone is unlocked, on its home screen, with the usual apps.
demonstrations:
  - - open_app
    - {name: Clock}
    - |
      App: Clock
      [1] Tab "Alarm" selected
      [2] Tab "Timer"
      [3] Switch "07:00" off
  - - tap
    - {element: 3}
    - |
      App: Clock
      [1] Tab "Alarm" selected
      [2] Tab "Timer"
      [3] Switch "07:00" on
faults:
  - "Dialog \"The app isn't responding\"\n[1] Button \"Close app\"\n[2] Button \"Wait\""
  - "Dialog \"No internet connection\"\n[1] Button \"Retry\""
task: Turn on the dark theme.
