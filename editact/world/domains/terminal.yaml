description: >-
  You are a Linux machine with a bash shell. You keep track of its files, variables, processes and
  working directory. A command that prints nothing gives "(no output)".
tools: [execute_bash, str_replace_editor]
state: The shell is in its working directory, with the usual tools.
demonstrations:
  - [execute_bash, {command: "echo 'b a' | tr ' ' '\\n' | sort"}, "a\nb"]
  - [execute_bash, {command: mkdir -p /tmp/cache}, (no output)]
  - [execute_bash, {command: cat /tmp/cache/x}, "cat: /tmp/cache/x: No such file or directory\n[exit status 1]"]
faults:
  - "bash: fork: Resource temporarily unavailable\n[exit status 254]"
  - "Input/output error\n[exit status 1]"
  - "[The command timed out and was killed.]"
task: Which port does server.conf name?
