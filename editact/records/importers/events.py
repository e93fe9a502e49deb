"""Logs that are a stream of events: OpenHands' and Claude Code's."""

from itertools import groupby

from editact.core.jsonio import Json
from editact.core.messages import Message, ToolCall
from editact.core.usage import read_anthropic_usage
from editact.formats.anthropic import blocks_of, from_anthropic
from editact.records.importers.log import (
    Log,
    LogFormat,
    Records,
    actor_usage,
    as_one_record,
    chat_usage,
    result_message,
)
from editact.records.importers.rewards import reward_in

_IGNORED_KINDS = {"change_agent_state", "agent_state_changed", "null", "recall", "condensation"}
_CLAUDE_CODE_KEYS = {"session_id", "sessionId", "message", "leafUuid", "messageId"}


def read_openhands(record: Json) -> Log:
    """Read the events under `history`. Calls of one model reply are one turn."""
    reward = reward_in(record.get("report") or (record.get("test_result") or {}).get("report"))
    log = Log("openhands", record.get("instance_id"), reward)
    call_ids: dict[object, str] = {}
    reply_id = None
    for event in record["history"]:
        kind, arguments = event.get("action") or event["observation"], event.get("args") or {}
        metadata = event.get("tool_call_metadata") or {}
        if kind in _IGNORED_KINDS:
            continue
        if "action" not in event:
            call_id = metadata.get("tool_call_id") or call_ids.get(event.get("cause", ""))
            log.add(result_message(call_id, event.get("content")))
        elif kind == "system":
            log.tools = arguments.get("tools") or []
            log.add({"role": "system", "content": arguments.get("content")})
        elif reply := metadata.get("model_response"):
            call_ids[event.get("id")], log.model = metadata["tool_call_id"], reply.get("model")
            if reply_id != (reply_id := reply.get("id") or event.get("id")):
                log.add(reply["choices"][0]["message"], usage=chat_usage(reply))
        elif kind == "message":
            role = {"role": "user" if event["source"] == "user" else "assistant"}
            log.add(role | {"content": arguments.get("content", event.get("message"))})
        elif event["source"] == "agent":
            call_id = call_ids[event.get("id")] = f"call_{event.get('id')}"
            values = {key: value for key, value in arguments.items() if key != "thought"}
            call = ToolCall.of(kind, values, call_id)
            log.add(Message.of("assistant", arguments.get("thought") or "", [call]))
    return log


def read_claude_code(record: Json) -> Log:
    """Read one session. Lines that share a message id are one turn, even with results between.

    The last line says success whatever became of the task, so it is not taken as a reward.
    """
    log, turns = Log("claude-code"), dict[object, Json]()
    messages: list[Json] = []
    for number, event in enumerate(record["events"]):
        if event.get("parent_tool_use_id") or event.get("isSidechain"):
            continue  # It is a subagent's.
        message = event["message"] | {"content": blocks_of(event["message"]["content"])}
        if event["type"] == "user":
            messages.append(message)
        elif (turn := turns.setdefault(message.get("id", number), message)) is message:
            messages.append(turn)
        else:
            turn |= message | {"content": turn["content"] + message["content"]}
    for message in messages:
        log.model = message.get("model") or log.model
        for chat in from_anthropic(message):
            log.add(chat, usage=actor_usage(read_anthropic_usage(message.get("usage") or {})))
    return log


def _join_openhands(first: Json, records: Records) -> Records | None:
    is_event = "source" in first and first.keys() & {"action", "observation"}
    return as_one_record("history", records) if is_event else None


def _join_claude_code(first: Json, records: Records) -> Records | None:
    if "type" not in first or not first.keys() & _CLAUDE_CODE_KEYS:
        return None
    messages = (each for each in records if each[1].get("type") in ("user", "assistant"))
    sessions = groupby(messages, lambda each: each[1].get("session_id"))
    return (joined for _, events in sessions for joined in as_one_record("events", events))


OPENHANDS = LogFormat(
    "OpenHands",
    read_openhands,
    lambda record: isinstance(record.get("history"), list) and record["history"],
    _join_openhands,
)
CLAUDE_CODE = LogFormat("Claude Code", read_claude_code, join_events=_join_claude_code)
