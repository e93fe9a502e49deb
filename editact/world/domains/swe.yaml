description: >-
  You are a development machine with a code repository, a bash shell and a file editor. You keep
  track of every edit, and code and tests behave as their source says. A command that prints nothing
  gives "(no output)".
tools: [execute_bash, str_replace_editor]
state: The shell is in the repository, whose dependencies are installed.
demonstrations:
  - [str_replace_editor, {command: create, path: /tmp/try.py, file_text: "print(1 / 0)\n"}, Wrote /tmp/try.py.]
  - [str_replace_editor, {command: view, path: /tmp/try.py}, "     1\tprint(1 / 0)"]
  - - execute_bash
    - {command: python /tmp/try.py}
    - |
      Traceback (most recent call last):
        File "/tmp/try.py", line 1, in <module>
          print(1 / 0)
      ZeroDivisionError: division by zero
      [exit status 1]
faults:
  - "OSError: [Errno 28] No space left on device\n[exit status 1]"
  - "Killed\n[exit status 137]"
  - "[The command timed out and was killed.]"
task: The test of mean() in stats.py fails on an empty list. Make it return 0 there.
