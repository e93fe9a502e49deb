"""Codex CLI's session files, which it calls rollouts."""

from dataclasses import dataclass, field

from editact.apis.responses.convert import from_responses, responses_tool, tools_in
from editact.core.jsonio import Json
from editact.core.messages import Message
from editact.core.usage import Usage
from editact.importers.chats import chats_of_items
from editact.importers.log import ABANDONED, NOT_A_MESSAGE, Log, LogFormat
from editact.importers.parts import dig, error_flag, joining, summary_message, tokens_used
from editact.transcript.speakers import with_harness_text_apart

_LINE_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
ROLLED_BACK = "thread_rolled_back"
_KNOWN_TYPES = (*_LINE_TYPES, "token_usage_record", "world_state", "")


@dataclass
class _Piece:
    """A turn's items, any other single item, or a compaction."""

    items: list[Json] = field(default_factory=list)
    role: str = ""
    usage: Usage | None = None
    compaction: Json | None = None
    is_whole: bool = False


def read(record: Json) -> Log:
    """Read a session. The `event_msg` lines repeat its messages for the screen."""
    log, lines = Log("codex", preset="codex"), list(map(_as_line, record["events"]))
    metas = [payload for kind, payload in lines if kind == "session_meta"]
    meta = metas[0] if metas else {}
    log.is_subagent = dig(meta, "source", "subagent") is not None
    log.left_out["earlier history that is in another file"] += bool(meta.get("history_base"))
    items = [payload for kind, payload in lines if kind == "response_item"]
    declared = {str(tool): responses_tool(tool) for _, tool in tools_in({"input": items})}
    log.tools, system = list(declared.values()), []
    # A model that is told of its tools in an item gets its instructions in one too.
    if not log.tools and (text := dig(meta, "base_instructions", "text")):
        system = [log.add({"role": "system", "content": text}).message]
    if meta.get("history_base"):
        log.add(summary_message())
    ids = [each.get(key) for each in metas for key in ("id", "forked_from_id")]
    ids.append(dig(meta, "source", "subagent", "thread_spawn", "parent_thread_id"))
    ids = [meta.get("id")] if meta.get("history_base") else ids  # Such a fork copies nothing.
    prompts: list[Message] = []
    flags = dict(_error_flag(payload) for kind, payload in lines if kind == "event_msg")
    for piece in _pieces(lines, log):
        if piece.compaction is not None:
            log.replace_history([*system, *_compacted(piece.compaction, prompts, log)])
        for chat in with_harness_text_apart(chats_of_items(piece.items, log)):
            if call_id := chat.get("tool_call_id"):
                chat.update(flags.get(call_id, {}))
            message = log.add(chat, piece.usage, ids=ids).message
            prompts += [message] * (message.role == "user" and "origin" not in message.chat)
    log.declare_called_tools()
    return log


def _as_line(line: Json) -> tuple[str, Json]:
    """The first versions wrote bare items."""
    if "payload" in line:
        return line["type"], line["payload"]
    return "response_item" if "type" in line else "", line


def _error_flag(event: Json) -> tuple[object, Json]:
    """Return a call's id and how it ended, which only the lines for the screen tell."""
    event = event.get("item") or event
    result = event.get("result") if isinstance(event.get("result"), dict) else {}
    failed = "Err" in result or dig(result, "Ok", "isError") if result else None
    if isinstance(event.get("success"), bool):
        failed = not event["success"]
    elif isinstance(event.get("exit_code"), int):
        failed = event["exit_code"] != 0
    flag = error_flag(failed, event.get("status"))
    return (event.get("call_id") or event.get("id")) if flag else None, flag


def _pieces(lines: list[tuple[str, Json]], log: Log) -> list[_Piece]:
    """Group the items that the session ended with, and give each turn its tokens."""
    pieces, total, early_usage = list[_Piece](), None, None
    for kind, payload in lines:
        if kind == "response_item":
            role = _role_of(payload)
            if not (pieces and role == pieces[-1].role == "assistant") or pieces[-1].is_whole:
                pieces.append(_Piece(role=role))
            pieces[-1].items.append(payload)
            if role == "assistant" and early_usage:
                pieces[-1].usage, early_usage = early_usage, None
        elif kind == "compacted":
            _drop_summary(pieces, payload.get("message") or "", log)
            pieces.append(_Piece(compaction=payload))
        elif payload.get("type") == ROLLED_BACK:
            _roll_back(pieces, payload["num_turns"], log)
        elif kind not in _KNOWN_TYPES:
            log.leave_out("line", kind)
        else:
            log.model = (kind == "turn_context" and payload.get("model")) or log.model
            log.left_out[NOT_A_MESSAGE] += 1
            for piece in pieces[-1:]:
                piece.is_whole |= payload.get("type") in ("task_started", "task_complete")
            if dig(payload, "info", "total_token_usage") not in (None, total):
                total = payload["info"]["total_token_usage"]
                early_usage = _count(pieces, payload["info"]["last_token_usage"])
    return pieces


def _role_of(item: Json) -> str:
    """An item that gives no message, such as a search by the provider, stays in its turn."""
    chats = with_harness_text_apart(from_responses([item]))
    return str(chats[-1]["role"]) if chats else item.get("role", "assistant")


def _count(pieces: list[_Piece], used: Json) -> Usage | None:
    """Give the latest turn its tokens. Return them instead if they came before their turn."""
    usage = tokens_used(*map(used.get, ("input_tokens", "output_tokens", "cached_input_tokens")))
    turn = next((each for each in reversed(pieces) if each.role in ("assistant", "user")), None)
    if turn is None or turn.role == "user" or turn.usage:
        return usage
    turn.usage = usage
    return None


def _drop_summary(pieces: list[_Piece], summary: str, log: Log) -> None:
    """The model writes the summary in a request of its own, which is logged like a turn."""
    for chat in from_responses(pieces[-1].items) if pieces else ():
        turn = Message.from_chat(chat)
        if turn.role == "assistant" and turn.text and not turn.calls and turn.text in summary:
            log.left_out["turn that wrote a compaction's summary"] += 1
            pieces.pop()


def _roll_back(pieces: list[_Piece], prompts: int, log: Log) -> None:
    while prompts > 0 and any(each.role == "user" for each in reversed(pieces)):
        prompts -= pieces.pop().role == "user"
        log.left_out[ABANDONED] += 1


def _compacted(compaction: Json, prompts: list[Message], log: Log) -> list[Message]:
    """Return the new history. Older versions do not log it, and keep the user's messages."""
    if (items := compaction.get("replacement_history")) is None:
        return [*prompts, summary_message(compaction["message"])]
    chats = with_harness_text_apart(chats_of_items(items, log))
    history = [log.cleaned(Message.from_chat(chat)) for chat in chats]
    if any(each.chat.get("origin") == "compaction" for each in history):
        return history
    for position, each in reversed(list(enumerate(history))):
        if compaction.get("message") and each.role == "user":  # The summary is the last one.
            return [*history[:position], summary_message(each.text), *history[position + 1 :]]
    return [*history, summary_message()]


def _is_first_line(first: Json) -> bool:
    is_current = first.get("type") in _LINE_TYPES and "payload" in first
    is_old = {"id", "timestamp"} <= first.keys() <= {"id", "timestamp", "instructions", "git"}
    return is_current or is_old


CODEX = LogFormat("Codex CLI", read, join_events=joining("events", _is_first_line))
