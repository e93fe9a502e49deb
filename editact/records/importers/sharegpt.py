"""ShareGPT's `conversations`, with tool calls as LLaMA-Factory or Hermes writes them."""

import re

from editact.core import jsonio
from editact.core.jsonio import Json
from editact.core.messages import Message, ToolCall, split_thinking
from editact.formats.recovery import recover_calls
from editact.io.json_files import lowered
from editact.io.tables import listed
from editact.records.importers.chats import declared_tools, new_log, read_chat
from editact.records.importers.log import Log, LogFormat

_ROLES = {
    "human": "user",
    **dict.fromkeys(("gpt", "chatgpt", "bard", "bing", "model", "function_call"), "assistant"),
    **dict.fromkeys(("observation", "function_response", "function-response", "function"), "tool"),
}
_RESPONSE = re.compile(r"<tool_response>\s*(.*?)\s*</tool_response>", re.DOTALL)


def read(record: Json) -> Log:
    """Read a row. Of a preference pair, the chosen turn ends the conversation."""
    turns = list(map(lowered, listed(record["conversations"])))
    if not any("from" in turn for turn in turns):
        return read_chat(record | {"messages": turns})
    log = new_log("sharegpt", record)
    log.tools = declared_tools(record)
    if record.get("system"):
        log.add({"role": "system", "content": record["system"]})
    if isinstance(record.get("chosen"), dict):
        turns.append(lowered(record["chosen"]))
        log.left_out["rejected turn of a preference pair"] += 1
    calls = 0
    for turn in turns:
        speaker, text = turn["from"].strip().lower(), turn["value"]
        role = _ROLES.get(speaker, speaker)
        if role == "assistant":
            chat = turn | _turn(text, is_call=speaker == "function_call").chat
            calls = len(log.add(chat).message.calls)
        elif role == "tool" or (calls and _RESPONSE.match(text)):
            for result in _results(text, calls):
                log.add({"role": "tool", "content": result})
        else:
            log.add({"role": role, "content": text})
    return log


def _turn(value: str | Json, *, is_call: bool) -> Message:
    reasoning, text = split_thinking(value) if isinstance(value, str) else ("", "")
    text, calls = recover_calls(text, ())
    if is_call and not calls:
        given = listed(text or value)
        text, calls = "", list(map(ToolCall.from_chat, given if type(given) is list else [given]))
    return Message.of("assistant", text, calls, reasoning_content=reasoning)


def _results(value: object, calls: int) -> list[object]:
    """Split the one message that answers several calls, if it plainly has a part for each."""
    parts: object = _RESPONSE.findall(value) if isinstance(value, str) else value
    if calls > 1 and not parts and isinstance(value, str):
        try:
            parts = jsonio.decode(value)
        except ValueError:
            return [value]
    if isinstance(parts, list) and len(parts) == calls:
        return [part if isinstance(part, str) else jsonio.encode(part).decode() for part in parts]
    return [value]


SHAREGPT = LogFormat("ShareGPT", read, lambda record: "conversations" in record)
