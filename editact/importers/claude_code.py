"""Claude Code's session files, which are trees of lines, and its `stream-json` output."""

import re
from collections import defaultdict
from itertools import groupby, pairwise

from editact.apis.anthropic.convert import blocks_of, from_anthropic, read_anthropic_usage
from editact.apis.parts import any_tool
from editact.core.jsonio import Json
from editact.core.messages import Message
from editact.importers.log import ABANDONED, FROM_THE_HARNESS, NOT_A_MESSAGE, Log, LogFormat
from editact.importers.parts import Records, as_one_record, branch_to, dig, summary_message
from editact.transcript.speakers import with_harness_text_apart

_SPEAKERS = ("user", "assistant")
# What Claude Code writes in place of a text that the model left empty.
_PLACEHOLDER = "(no content)"
_OWN_KEYS = {"session_id", "sessionId", "message", "leafUuid", "messageId", "parentUuid", "agentId"}
_LOCAL = re.compile(r"\s*<local-command-(?:caveat|stdout|stderr)>")
_COMMAND = re.compile(r"\s*<command-(?:name|message)>")
_COMMAND_PARTS = re.compile(r"<command-(?:name|args)>(.*?)</command-", re.DOTALL)
_NOTE = re.compile(r"\s*(?:\[Request interrupted|<(?:bash-(?:input|stdout)|task-notification)>)")
_REPORT = re.compile(r"\s*<task-notification>.*<result>", re.DOTALL)


def read(record: Json) -> Log:
    """Read one session. A stream's last line says success whatever happened, so it is no reward."""
    lines, sidechains = [], defaultdict[object, list[Json]](list)
    roots: dict[object, object] = {}
    for line in record["events"]:
        if line.get("isSidechain"):  # Before subagents had files of their own, they had no id.
            root = roots[line.get("uuid")] = roots.get(line.get("parentUuid"), line.get("uuid"))
            sidechains[line.get("agentId") or root].append(line)
        else:
            lines.append(line)
    subagents = [_Session(each, is_subagent=True).read() for each in sidechains.values()]
    if len(subagents) == 1 and not any(line.get("type") in _SPEAKERS for line in lines):
        return _Session(record["events"], is_subagent=True).read()
    log = _Session(lines, is_subagent=False).read()
    log.subagents = [each for each in subagents if each.steps]
    return log


class _Session:
    """Reads the branch that the session ended on."""

    def __init__(self, lines: list[Json], *, is_subagent: bool) -> None:
        self._log = Log("claude-code", preset="claude-code", is_subagent=is_subagent)
        self._lines = lines
        self._system: list[Message] = []
        self._results: dict[str, Json] = {}
        # What each line gave, since a compaction names the lines that it keeps.
        self._messages_of: dict[object, list[Message]] = {}
        self._compaction: Json | None = None

    def read(self) -> Log:
        self._read_first_request()
        for line, following in pairwise([*self._joined(self._live_lines()), {}]):
            if line["type"] == "assistant":
                self._add_turn(line)
            elif line["type"] == "user":
                self._add_user_line(line, following)
            elif line["type"] == "attachment":
                self._add_attachment(line)
            else:
                self._compaction = line.get("compactMetadata") or {}
        self._log.left_out.update(["result of no call"] * len(self._results))
        self._log.declare_called_tools()
        return self._log

    def _read_first_request(self) -> None:
        """Recent versions log the system prompt and the tools."""
        shapes = (line["shape"] for line in self._lines if dig(line, "shape", "tools"))
        if shape := next(shapes, None):
            self._log.tools = list(map(any_tool, shape["tools"]))
            system = {"role": "system", "content": shape.get("system") or ""}
            self._system = [self._log.add(system).message]

    def _live_lines(self) -> list[Json]:
        """Results of parallel calls hang beside the branch, and are taken by their calls' ids."""
        lines, parents, positions = list[Json](), list[int | None](), dict[object, int]()
        alike = defaultdict[object, list[Json]](list)
        for line in self._lines:
            same_id = positions.get(line.get("uuid"))
            if line.get("parent_tool_use_id"):
                self._log.left_out["line of a subagent, of which a stream has only some"] += 1
            elif same_id is not None and not _adds_blocks(line, alike[line["uuid"]]):
                self._log.left_out["line that was written twice"] += 1
            elif "parentUuid" in line or _is_read(line):
                is_root = line.get("parentUuid", "") is None and not _is_compaction(line)
                named = positions.get(line.get("parentUuid") or line.get("logicalParentUuid"))
                previous = None if is_root or not lines else len(lines) - 1
                parents.append(next((n for n in (same_id, named) if n is not None), previous))
                positions[line.get("uuid") or len(lines)] = len(lines)
                lines.append(line)
                alike[line.get("uuid")].append(line)
        spoken = [n for n, line in enumerate(lines) if line["type"] in _SPEAKERS]
        live = set(branch_to(max(spoken, default=None), parents))
        turns = {_turn_id(lines[n]) for n in live if lines[n]["type"] == "assistant"} - {None}
        for n in (n for n in spoken if n not in live):
            if parents[n] in live and _is_beside(lines[n], turns):
                live.add(n)
            else:
                self._log.left_out[ABANDONED] += 1
        kept = [lines[n] for n in sorted(live) if _is_read(lines[n])]
        for line in (line for line in self._lines if not _is_read(line)):
            if "message" in line and "uuid" in line:
                self._log.leave_out("line", line.get("type"))
            else:
                self._log.left_out[NOT_A_MESSAGE] += 1
        return kept

    def _joined(self, lines: list[Json]) -> list[Json]:
        """Join the lines of each turn, which has one for each block, and set results aside."""
        joined: list[Json] = []
        turn: Json = {}
        for line in lines:
            blocks = blocks_of(dig(line, "message", "content"))
            results = [block for block in blocks if block["type"] == "tool_result"]
            for block in results:
                self._results[block["tool_use_id"]] = block
            blocks = [block for block in blocks if block["type"] != "tool_result"]
            if _is_synthetic(line):
                self._log.left_out[FROM_THE_HARNESS] += 1
            elif line["type"] == "assistant" and _continues(turn, line, self._results):
                turn |= {"message": line["message"], "last_uuid": line.get("uuid")}
                turn["blocks"] += blocks
            elif blocks or not results:
                joined.append(line | {"blocks": blocks, "last_uuid": line.get("uuid")})
                is_prompt = line["type"] == "user" and not line.get("isMeta")
                turn = joined[-1] if line["type"] == "assistant" else {} if is_prompt else turn
        return joined

    def _add_turn(self, line: Json) -> None:
        log, message = self._log, line["message"]
        log.model = message.get("model") or log.model
        usage = read_anthropic_usage(message.get("usage") or {})
        blocks = [block for block in line["blocks"] if block.get("text") != _PLACEHOLDER]
        log.left_out.update(["placeholder for an empty text"] * (len(line["blocks"]) - len(blocks)))
        (chat,) = from_anthropic({"role": "assistant", "content": blocks})
        ids = (line.get("uuid"), dig(line, "forkedFrom", "messageUuid"), line.get("requestId"))
        added = [log.add(chat, usage, ids=ids).message]
        results = [self._results.pop(c.id) for c in added[0].calls if c.id in self._results]
        for chat in from_anthropic({"role": "user", "content": results}) if results else ():
            added.append(log.add(chat).message)
        self._messages_of[line.get("uuid")] = added

    def _add_user_line(self, line: Json, following: Json) -> None:
        (chat,) = from_anthropic({"role": "user", "content": line["blocks"]})
        text = Message.from_chat(chat).text
        if self._compaction is not None or line.get("isCompactSummary"):
            return self._compact(chat)
        if _LOCAL.match(text) or (_COMMAND.match(text) and not _reaches_the_model(following)):
            self._log.left_out[FROM_THE_HARNESS] += 1
            return None
        if _COMMAND.match(text):
            chats = [{"role": "user", "content": " ".join(_COMMAND_PARTS.findall(text)).strip()}]
        elif _REPORT.match(text):
            chats = [chat | {"origin": "subagent"}]
        elif line.get("isMeta") or line.get("isSynthetic") or _NOTE.match(text):
            chats = [chat | {"role": "system"}]
        else:
            chats = with_harness_text_apart([chat])
        self._messages_of[line.get("uuid")] = [self._log.add(each).message for each in chats]
        return None

    def _add_attachment(self, line: Json) -> None:
        """Keep what the user typed while a tool ran, and whatever else the model was shown."""
        attachment = line["attachment"]
        if attachment.get("type") == "queued_command":
            is_typed = attachment.get("commandMode", "prompt") == "prompt"
            role = "user" if is_typed and not attachment.get("isMeta") else "system"
            chats = from_anthropic({"role": role, "content": attachment["prompt"]})
            if _REPORT.match(Message.from_chat(chats[-1]).text):
                chats[-1] |= {"role": "user", "origin": "subagent"}
        else:
            shown = line.get("rendered") or ()
            chats = [{"role": "system", "content": each["content"]} for each in shown]
        self._log.left_out[NOT_A_MESSAGE] += not chats
        self._messages_of[line.get("uuid")] = [self._log.add(chat).message for chat in chats]

    def _compact(self, summary: Json) -> None:
        """The model goes on from the summary, and from any latest messages that were kept."""
        named, self._compaction = self._compaction or {}, None
        earlier, head = list(self._messages_of), dig(named, "preservedSegment", "headUuid")
        kept = dig(named, "preservedMessages", "uuids")
        kept = kept or (earlier[earlier.index(head) :] if head and head in earlier else [])
        messages = (message for each in kept for message in self._messages_of.get(each, ()))
        opening = summary_message(Message.from_chat(summary).text)
        self._log.replace_history([*self._system, opening, *messages])
        self._log.task = self._log.task or opening.text


def _is_compaction(line: Json) -> bool:
    return line.get("subtype") == "compact_boundary"


def _is_read(line: Json) -> bool:
    return line.get("type") in (*_SPEAKERS, "attachment") or _is_compaction(line)


def _is_synthetic(line: Json) -> bool:
    return bool(line.get("isApiErrorMessage")) or dig(line, "message", "model") == "<synthetic>"


def _turn_id(line: Json) -> object:
    name = dig(line, "message", "id")
    return (name, line.get("requestId") or line.get("requestRef")) if name else None


def _adds_blocks(line: Json, earlier: list[Json]) -> bool:
    """Whether a line is more of a turn, whose other blocks were written under the same uuid."""
    own = _block_ids(line) if line.get("type") == "assistant" else set()
    return bool(own) and all(own.isdisjoint(_block_ids(each)) for each in earlier)


def _block_ids(line: Json) -> set[tuple[str, object]]:
    return {
        (block["type"], block.get("id")) for block in blocks_of(dig(line, "message", "content"))
    }


def _is_beside(line: Json, turns: set[object]) -> bool:
    """Whether a line that hangs from the branch is more of one of its turns, or a result."""
    if line["type"] == "assistant":
        return _turn_id(line) in turns and _kinds_in(line) == {"tool_use"}
    return _kinds_in(line) == {"tool_result"}


def _continues(turn: Json, line: Json, results: dict[str, Json]) -> bool:
    """Some gateways give every reply one id, so only a call may follow a turn's first result."""
    if not turn or _turn_id(line) is None or _turn_id(line) != _turn_id(turn):
        return False
    is_answered = any(block.get("id") in results for block in turn["blocks"])
    return not is_answered or _kinds_in(line) == {"tool_use"}


def _kinds_in(line: Json) -> set[str]:
    return {block["type"] for block in blocks_of(line["message"]["content"])}


def _reaches_the_model(following: Json) -> bool:
    """A slash command that is a prompt is followed by its expansion, or by the model's work."""
    if following.get("type") != "user":
        return following.get("type") in ("assistant", "attachment")
    text = Message.from_chat({"role": "user", "content": following["blocks"]}).text
    return bool(following.get("isMeta")) and not _LOCAL.match(text)


def _join(first: Json, records: Records) -> Records | None:
    """A file of streams may hold several sessions."""
    if "type" not in first or not first.keys() & _OWN_KEYS:
        return None
    latest = [first.get("session_id")]

    def session_of(numbered: tuple[int, Json]) -> object:
        latest[0] = numbered[1].get("session_id", latest[0])
        return latest[0]

    sessions = groupby(records, session_of)
    return (joined for _, events in sessions for joined in as_one_record("events", events))


CLAUDE_CODE = LogFormat(
    "Claude Code", read, join_events=_join, side_files=("agent-*.meta.json", "sessions-index.json")
)
