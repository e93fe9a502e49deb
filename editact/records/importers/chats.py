"""Logs that are one list of messages: OpenAI's two formats, mini-swe-agent's and SWE-agent's."""

from typing import Any

from editact.core.jsonio import Json
from editact.core.messages import Message, ToolCall
from editact.formats.anthropic import from_anthropic
from editact.formats.responses import from_responses, responses_input, responses_tool
from editact.records.importers.log import Log, chat_usage
from editact.records.importers.rewards import reward_in

CHAT_KEYS = ("messages", "traj")


def read_chat(record: Json) -> Log:
    """Read Chat Completions messages, with the reply beside them if the log has one."""
    log = _opened("openai-chat", record)
    log.model, log.tools = record.get("model"), record.get("tools") or []
    for message in next(record[key] for key in CHAT_KEYS if key in record):
        content = message.get("content")
        kinds = (
            {p.get("type") for p in content if isinstance(p, dict)}
            if isinstance(content, list)
            else set()
        )
        for chat in from_anthropic(message) if kinds & {"tool_use", "tool_result"} else [message]:
            log.add(chat)
    response = record.get("response")
    if isinstance(response, dict) and response.get("choices"):
        log.add(response["choices"][0]["message"], usage=chat_usage(response))
    return log


def read_responses(record: Json) -> Log:
    """Read a Responses request with its output, as NeMo Gym or a plain log has them."""
    request = record.get("responses_create_params") or record.get("request") or record
    response, about = record.get("response") or record, request.get("metadata") or {}
    log = _opened("openai-responses", about | record)
    log.model = response.get("model") or request.get("model")
    log.tools = list(map(responses_tool, request.get("tools") or response.get("tools") or ()))
    if instructions := request.get("instructions"):
        log.add({"role": "system", "content": instructions})
    for message in from_responses([*responses_input(request), *(response.get("output") or ())]):
        log.add(message)
    log.open_with(about.get("problem_statement") or "")
    return log


def read_mini_swe_agent(record: Json) -> Log:
    """Read a trajectory of either version. The first keeps reasoning only in the raw reply."""
    log = _opened("mini-swe-agent", record)
    log.preset = "mini-swe-agent"
    log.model = _at(record, "info", "config", "model", "model_name")
    messages = [message for message in record["messages"] if message.get("role") != "exit"]
    if any("role" not in message for message in messages):  # It ran on the Responses API.
        messages = from_responses([item for each in messages for item in _items(each)])
    for message in messages:
        response = _at(message, "extra", "response") or {}
        raw = (response.get("choices") or [{}])[0].get("message") or {}
        log.add({"reasoning": raw.get("reasoning")} | message, usage=chat_usage(response))
    return log


def read_swe_agent(record: Json) -> Log:
    """Read the history. Where it stops short of the trajectory, that has the rest."""
    log = _opened("swe-agent", record)
    for message in record["history"]:
        call_id = next(iter(message.get("tool_call_ids") or ()), None)
        log.add({"tool_call_id": call_id} | message, context=bool(message.get("is_demo")))
    native = any(message.calls for message in log.messages)
    log.preset = None if native else "swe-agent"
    steps, known = record.get("trajectory") or [], len(log.decisions)
    if 0 < known <= len(steps) and log.messages[-1].role == "assistant" and not native:
        log.add({"role": "user", "content": steps[known - 1].get("observation")})
    for number, step in enumerate(steps[known:], start=known):
        # Only the command line is left of such a call, which is whole if it has no arguments.
        bare = native and step["action"].strip().isidentifier()
        calls = [ToolCall(name=step["action"].strip(), id=f"call_{number}")] if bare else []
        log.add(Message.of("assistant", step["response"], calls))
        role = {"role": "tool", "tool_call_id": calls[0].id} if calls else {"role": "user"}
        log.add(role | {"content": step.get("observation")})
    return log


def _items(message: Json) -> list[Json]:
    return list(message["output"]) if message.get("object") == "response" else [message]


def _opened(kind: str, record: Json) -> Log:
    name = next(
        (record[key] for key in ("instance_id", "task_id") if record.get(key) is not None), None
    )
    return Log(kind, None if name is None else str(name), reward_in(record))


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
