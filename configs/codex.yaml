# Codex CLI. It names no judge, so it can be combined with `careful`.
domain: swe
# It ends its work in plain text, where a false "all tests pass" would stand.
judge_replies: true
skip_side_requests: true
# With its default model, it runs commands from JavaScript that it passes to `exec`.
shell_tools: [exec, exec_command, shell, shell_command, local_shell]
read_only_tools: [view_image, list_agents, list_dir, read_file, grep_files]
# These speak to the user, keep its plan or wait.
exempt_tools: ["request_user_input*", send_message_to_user_async, update_plan, "wait*", sleep]
