# Cursor, whose logs can be replayed. It names no judge, so it can be combined with `careful`.
domain: swe
judge_replies: true
shell_tools: [Shell]
read_only_tools: [Read, ReadFile, ReadLints, Glob, Grep, rg, SemanticSearch, WebFetch, WebSearch]
exempt_tools: [AskQuestion, CreatePlan, SwitchMode, TodoWrite, "Await*"]
