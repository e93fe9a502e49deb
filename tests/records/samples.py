"""One short conversation in several makers' formats, and functions that write more of them."""

import json

ARGUMENTS = {"command": "ls"}
CALL = {"name": "execute_bash", "arguments": json.dumps(ARGUMENTS)}


def text(words, kind="text"):
    return [{"type": kind, "text": words}]


def item(kind, **fields):
    return {"type": "response_item", "payload": {"type": kind, **fields}}


def codex_says(role, words):
    return item("message", role=role, content=text(words, "input_text"))


def codex_event(kind, **fields):
    return {"type": "event_msg", "payload": {"type": kind, **fields}}


def codex_tokens(total, last):
    usage = {"total_token_usage": {"n": total}, "last_token_usage": {"input_tokens": last}}
    return codex_event("token_count", info=usage)


CODEX = [
    {"type": "session_meta", "payload": {"id": "s", "base_instructions": {"text": "Be careful."}}},
    codex_says("user", "<environment_context>\n<cwd>/app</cwd>\n</environment_context>"),
    codex_says("user", "Fix it."),
    codex_event("user_message", message="Fix it."),
    item("reasoning", summary=text("Plan.", "summary_text")),
    codex_says("assistant", "I look."),
    item("function_call", call_id="c1", **CALL),
    item("function_call_output", call_id="c1", output="a.py"),
    codex_says("assistant", "Done."),
]

RESPONSE = {"functionResponse": {"id": "c1", "response": {"output": "a.py"}}}
GEMINI_CALL = {"id": "c1", "name": "execute_bash", "args": ARGUMENTS}
GEMINI_HEADER = {"sessionId": "s", "projectHash": "p"}
GEMINI_MESSAGES = [
    {"id": "1", "type": "user", "content": [{"text": "Fix it."}]},
    {
        "id": "2",
        "type": "gemini",
        "content": "I look.",
        "thoughts": [{"subject": "", "description": "Plan."}],
        "toolCalls": [GEMINI_CALL | {"result": [RESPONSE]}],
    },
    {"id": "3", "type": "gemini", "content": "Done."},
]
GEMINI_SESSION = GEMINI_HEADER | {"messages": GEMINI_MESSAGES}
GEMINI_CONTENTS = [
    {"role": "user", "parts": [{"text": "Fix it."}]},
    {
        "role": "model",
        "parts": [
            {"text": "Plan.", "thought": True},
            {"text": "I look."},
            {"functionCall": GEMINI_CALL},
        ],
    },
    {"role": "user", "parts": [RESPONSE]},
    {"role": "model", "parts": [{"text": "Done."}]},
]


def sdk_says(name, role, words, **fields):
    message = {"role": role, "content": text(words)}
    return {"id": name, "kind": "MessageEvent", "source": role, "llm_message": message, **fields}


def sdk_acts(name, call_id, **fields):
    action = {"id": name, "kind": "ActionEvent", "source": "agent", "llm_response_id": "r"}
    return action | {"tool_call": CALL | {"id": call_id}} | fields


def sdk_observes(name, call_id, words, **fields):
    event = {"id": name, "kind": "ObservationEvent", "source": "environment"}
    return event | {"tool_call_id": call_id, "observation": {"content": text(words), **fields}}


OPENHANDS_SDK = [
    sdk_says("1", "user", "Fix it."),
    sdk_acts("2", "c1", thought=text("I look."), reasoning_content="Plan."),
    sdk_observes("3", "c1", "a.py"),
    sdk_says("4", "assistant", "Done."),
]

INSPECT_SAMPLE = {
    "id": 1,
    "attachments": {"h": "a.py"},
    "messages": [
        {"role": "user", "content": "Fix it."},
        {
            "role": "assistant",
            "content": [{"type": "reasoning", "reasoning": "Plan."}, *text("I look.")],
            "tool_calls": [{"id": "c1", "function": "execute_bash", "arguments": ARGUMENTS}],
        },
        {"role": "tool", "tool_call_id": "c1", "content": "attachment://h"},
        {"role": "assistant", "content": "Done."},
    ],
}
INSPECT = {"eval": {"task": "fix", "model": "m"}, "samples": [INSPECT_SAMPLE]}

CURSOR = [
    {
        "role": "user",
        "message": {
            "content": text("<timestamp>Now</timestamp>\n<user_query>\nFix it.\n</user_query>")
        },
    },
    {
        "role": "assistant",
        "message": {
            "content": [
                *text("[REDACTED]"),
                {"type": "tool_use", "name": "Shell", "input": ARGUMENTS},
            ]
        },
    },
    {"role": "assistant", "message": {"content": text("Done.\n\n[REDACTED]")}},
    {"type": "turn_ended", "status": "success"},
]


def sharegpt(*turns):
    return {"conversations": [{"from": who, "value": value} for who, value in turns]}


class ClaudeSession(list):
    """A session file's lines. Each follows the last, unless it is given a `parentUuid`."""

    def add(self, kind, **fields):
        parent = self[-1]["uuid"] if self else None
        line = {"type": kind, "sessionId": "s", "uuid": f"u{len(self)}", "parentUuid": parent}
        self.append(line | fields)
        return self[-1]["uuid"]

    def user(self, content, **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def agent(self, content, name=None, model="claude-sonnet-5", **fields):
        message = {"id": name or f"m{len(self)}", "role": "assistant", "model": model}
        usage = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 10}
        return self.add(
            "assistant", message=message | {"content": content, "usage": usage}, **fields
        )

    def calls(self, command, call_id, name=None, **fields):
        use = {"type": "tool_use", "id": call_id, "name": "Bash", "input": {"command": command}}
        return self.agent([use], name, **fields)

    def gets(self, output, call_id, **fields):
        return self.user(
            [{"type": "tool_result", "tool_use_id": call_id, "content": output}], **fields
        )

    def runs(self, command, output):
        self.calls(command, call_id := f"c{len(self)}")
        return self.gets(output, call_id)


def _compacted_session():
    session = ClaudeSession()
    session.user("Fix it.")
    last = session.runs("ls", "a.py")
    session.add("attachment", attachment={"type": "queued_command", "prompt": "Hurry."})
    session.add("system", subtype="compact_boundary", parentUuid=None, logicalParentUuid=last)
    session.user("Summary.", isCompactSummary=True)
    session.agent("Done.")
    return session


OTHERS = [
    CURSOR,
    _compacted_session(),
    [
        GEMINI_HEADER,
        *GEMINI_MESSAGES,
        {"$rewindTo": "3"},
        {"$set": {"messages": GEMINI_MESSAGES[:1]}},
    ],
    [*CODEX, codex_tokens(1, 1), {"type": "compacted", "payload": {"message": "Done."}}],
    sharegpt(("human", "Fix it."), ("function_call", json.dumps(CALL)), ("observation", "a.py")),
]
