"""Logs that are one list of messages: OpenAI's two formats, mini-swe-agent's and SWE-agent's."""

from typing import Any

from editact.core.jsonio import Json
from editact.core.messages import Message, ToolCall
from editact.formats.anthropic import from_anthropic
from editact.formats.responses import from_responses, responses_input, responses_tool
from editact.records.importers.log import Log, LogFormat, as_one_record, chat_usage, result_message
from editact.records.importers.rewards import reward_in

_CHAT_KEYS = ("messages", "traj")


def read_chat(record: Json) -> Log:
    """Read Chat Completions messages, with the reply beside them if the log has one."""
    log = _new_log("openai-chat", record)
    log.model, log.tools = record.get("model"), record.get("tools") or []
    for message in next(record[key] for key in _CHAT_KEYS if key in record):
        content = message.get("content")
        parts = content if isinstance(content, list) else ()
        kinds = {part.get("type") for part in parts if isinstance(part, dict)}
        for chat in from_anthropic(message) if kinds & {"tool_use", "tool_result"} else [message]:
            log.add(chat)
    response = record.get("response")
    if isinstance(response, dict) and response.get("choices"):
        log.add(response["choices"][0]["message"], usage=chat_usage(response))
    return log


def read_responses(record: Json) -> Log:
    """Read a Responses request with its output, as NeMo Gym or a plain log has them."""
    request = record.get("responses_create_params") or record.get("request") or record
    response, metadata = record.get("response") or record, request.get("metadata") or {}
    log = _new_log("openai-responses", metadata | record)
    log.model = response.get("model") or request.get("model")
    log.tools = list(map(responses_tool, request.get("tools") or response.get("tools") or ()))
    if instructions := request.get("instructions"):
        log.add({"role": "system", "content": instructions})
    for message in from_responses([*responses_input(request), *(response.get("output") or ())]):
        log.add(message)
    log.open_with(metadata.get("problem_statement") or "")
    return log


def read_mini_swe_agent(record: Json) -> Log:
    """Read a trajectory of either version. The first keeps reasoning only in the raw reply."""
    log = _new_log("mini-swe-agent", record)
    log.preset = "mini-swe-agent"
    log.model = _dig(record, "info", "config", "model", "model_name")
    messages = [message for message in record["messages"] if message.get("role") != "exit"]
    if any("role" not in message for message in messages):  # It ran on the Responses API.
        messages = from_responses([item for each in messages for item in _items(each)])
    for message in messages:
        response = _dig(message, "extra", "response") or {}
        raw = (response.get("choices") or [{}])[0].get("message") or {}
        log.add({"reasoning": raw.get("reasoning")} | message, usage=chat_usage(response))
    return log


def read_swe_agent(record: Json) -> Log:
    """Read `history`, and take from `trajectory` any steps that it lacks."""
    log = _new_log("swe-agent", record)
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
        log.add(result_message(calls[0].id if calls else None, step.get("observation")))
    return log


def _items(message: Json) -> list[Json]:
    return list(message["output"]) if message.get("object") == "response" else [message]


def _new_log(kind: str, record: Json) -> Log:
    ids = (str(record[key]) for key in ("instance_id", "task_id") if record.get(key) is not None)
    return Log(kind, next(ids, None), reward_in(record))


def _dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _is_swe_agent(record: Json) -> bool:
    history = record.get("history")
    return isinstance(history, list) and bool(history) and "role" in history[0]


def _is_responses(record: Json) -> bool:
    is_at_top = bool(record.keys() & {"responses_create_params", "output"})
    return is_at_top or "output" in (record.get("response") or ())


CHAT = LogFormat(
    "OpenAI chat",
    read_chat,
    lambda record: record.keys() & _CHAT_KEYS,
    lambda first, records: as_one_record("messages", records) if "role" in first else None,
)
RESPONSES = LogFormat("OpenAI Responses", read_responses, _is_responses)
MINI_SWE_AGENT = LogFormat(
    "mini-swe-agent",
    read_mini_swe_agent,
    lambda record: str(record.get("trajectory_format")).startswith("mini-swe-agent"),
)
SWE_AGENT = LogFormat("SWE-agent", read_swe_agent, _is_swe_agent)
