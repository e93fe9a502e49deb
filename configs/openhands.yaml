# An agent on the OpenHands SDK. It names no judge, so it can be combined with `careful`.
domain: swe
judge_replies: true
shell_tools: [terminal]
exempt_tools: [task_tracker]
