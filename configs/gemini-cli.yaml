# Gemini CLI, whose logs can be replayed. It names no judge, so it can be combined with `careful`.
domain: swe
judge_replies: true
shell_tools: [run_shell_command]
read_only_tools:
  [read_file, read_many_files, list_directory, glob, grep_search, search_file_content, google_web_search, web_fetch]
exempt_tools: [ask_user, enter_plan_mode, exit_plan_mode, write_todos]
