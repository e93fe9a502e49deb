"""Logs that are a stream of events: OpenHands' and Claude Code's."""

from collections.abc import Iterable

from editact.core.jsonio import Json
from editact.core.messages import Message, ToolCall
from editact.core.usage import read_anthropic_usage
from editact.formats.anthropic import blocks_of, from_anthropic
from editact.records.importers.log import Log, actor_usage, chat_usage
from editact.records.importers.rewards import reward_in

_NOT_THE_AGENTS = {"change_agent_state", "agent_state_changed", "null", "recall", "condensation"}


def read_openhands(record: Json) -> Log:
    """Read the events under `history`. Calls of one model reply are one turn."""
    reward = reward_in(record.get("report") or (record.get("test_result") or {}).get("report"))
    log = Log("openhands", record.get("instance_id"), reward)
    call_ids: dict[object, str] = {}
    reply_id = None
    for event in record["history"]:
        kind, arguments = event.get("action") or event["observation"], event.get("args") or {}
        about = event.get("tool_call_metadata") or {}
        if kind in _NOT_THE_AGENTS:
            continue
        if "action" not in event:
            call_id = about.get("tool_call_id") or call_ids.get(event.get("cause", ""))
            role = {"role": "tool", "tool_call_id": call_id} if call_id else {"role": "user"}
            log.add(role | {"content": event.get("content")})
        elif kind == "system":
            log.tools = arguments.get("tools") or []
            log.add({"role": "system", "content": arguments.get("content")})
        elif reply := about.get("model_response"):
            call_ids[event.get("id")], log.model = about["tool_call_id"], reply.get("model")
            if reply_id != (reply_id := reply.get("id") or event.get("id")):
                log.add(reply["choices"][0]["message"], usage=chat_usage(reply))
        elif kind == "message":
            role = {"role": "user" if event["source"] == "user" else "assistant"}
            log.add(role | {"content": arguments.get("content", event.get("message"))})
        elif event["source"] == "agent":
            call_id = call_ids[event.get("id")] = f"call_{event.get('id')}"
            call = ToolCall.of(
                kind, {k: v for k, v in arguments.items() if k != "thought"}, call_id
            )
            log.add(Message.of("assistant", arguments.get("thought") or "", [call]))
    return log


def read_claude_code(events: Iterable[Json]) -> Log:
    """Lines that share a message id are one turn, even with results between them.

    Its last line says success whatever became of the task, so that is no reward.
    """
    log, turns = Log("claude-code"), dict[object, Json]()
    messages: list[Json] = []
    for number, event in enumerate(events):
        of_a_subagent = event.get("parent_tool_use_id") or event.get("isSidechain")
        if event["type"] not in ("user", "assistant") or of_a_subagent:
            continue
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
