"""An agent's actions: which tool is a shell, a reader or an editor, and what a call does."""

import functools
import json
import re
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal, NamedTuple

from editact.core.jsonio import Json
from editact.core.messages import Message, ToolCall
from editact.transcript import programs, shell
from editact.transcript.programs import Command, Effect, patched, strongest, words
from editact.transcript.results import Outcome, Result

Kind = Literal["shell", "read", "edit", "plan", "wait", "finish", "other"]

# The tools of Claude Code, Codex, OpenHands, SWE-agent, Cursor, Gemini CLI, Cline and our own loop.
_TOOLS: dict[Kind, str] = {
    "shell": "exec exec_command execute_bash bash shell shell_command local_shell terminal",
    "read": """read glob grep ls rg webfetch websearch toolsearch notebookread lsp view_image
        web_fetch web_search google_web_search web_extractor link_summary_tool semanticsearch
        codebase_search file_search""",
    "edit": """edit multiedit write notebookedit apply_patch applypatch str_replace_editor
        str_replace_based_edit_tool file_editor write_file write_to_file edit_file replace
        replace_in_file apply_diff strreplace search_replace create_file create insert""",
    "plan": """todowrite todoread taskcreate taskupdate tasklist taskget update_plan task_tracker
        write_todos think askuserquestion request_user_input ask_user ask_followup_question
        enterplanmode exitplanmode""",
    "wait": "bashoutput taskoutput wait wait_agent sleep list_agents listagents",
}
_KINDS = {name: kind for kind, names in _TOOLS.items() for name in names.split()}
_SHELL_WORDS = words("bash sh shell terminal command cmd exec run monitor")
_READING_VERBS = words("get read view list search find lookup look grep glob calculate describe")
_WRITING_VERBS = words("""
    write edit replace insert patch update set create add put post modify move rename save close""")
_IRREVERSIBLE_VERBS = programs.DESTROYING_VERBS | words("""
    refund pay charge purchase buy book cancel transfer return exchange withdraw reset""")
_JOINS = words("and or then")
_READING_QUERY = re.compile(
    r"\s*(?:select|show|describe|desc|explain)\b(?![^;]*\b(?:into|analyze)\b)[^;]*;?\s*\Z", re.I
)
# Arguments that only tell the user what a shell or an editor is about to do.
_CAPTIONS = words("description explanation justification summary security_risk instruction")
_PATH_KEYS = (
    "file_path",
    "path",
    "notebook_path",
    "target_file",
    "filename",
    "filePath",
    "source",
    "destination",
)
_JS_TEXT = r"""(?P<quote>["'`])(?P<text>(?:\\.|(?!(?P=quote))[^\\])*+)(?P=quote)"""
_JS_COMMAND = re.compile(
    rf"tools\.exec_command\(\s*\{{[^{{}}]{{0,500}}?\bcmd[\"']?\s*:\s*{_JS_TEXT}(?=\s*[,}}])",
    re.DOTALL,
)
_JS_PATCH = re.compile(rf"tools\.apply_patch\(\s*{_JS_TEXT}", re.DOTALL)
_FUNCTION_TAG = re.compile(r"<function=([^>\s]+)>")
_PARAMETER_TAG = re.compile(r"<parameter=(\w+)>\n?((?:(?!</?parameter).)*+)", re.DOTALL)


class Conventions(NamedTuple):
    """The settings that say how to read an agent's actions."""

    shell_tools: tuple[str, ...] = ()
    read_only_tools: tuple[str, ...] = ()
    finish_tools: tuple[str, ...] = ()
    action: re.Pattern[str] | None = None
    finish: re.Pattern[str] | None = None


class Action:
    """A call or an action written as text, with its result once it has one.

    Attributes:
        call: The call. An action that was written as text is given as one too.
        turn: The assistant message that holds it.
    """

    def __init__(
        self, call: ToolCall, turn: Message, conventions: Conventions, reply: Message | None = None
    ) -> None:
        self.call, self.turn, self._conventions, self._reply = call, turn, conventions, reply
        self._values: Json = call.values or {}

    @cached_property
    def kind(self) -> Kind:
        """`shell`, `read`, `edit`, `plan`, `wait`, `finish` or `other`, by its tool."""
        has_command = any(key in self._values for key in ("command", "cmd", "commands"))
        kind = kind_of(self.call.name, has_command, self._conventions)
        return "read" if kind == "edit" and self._values.get("command") == "view" else kind

    @cached_property
    def finishes(self) -> bool:
        """Whether it ends the agent's work."""
        pattern = self._conventions.finish
        return self.kind == "finish" or bool(pattern and pattern.search(self.text))

    @cached_property
    def command(self) -> str | None:
        """The shell command as it was written, or None if the tool is not a shell."""
        if self.kind != "shell":
            return None
        if self.call.values is None:
            return self.turn.derive(_commands_in_javascript, self.call.arguments)
        if self.call.name == "exec" and isinstance(program := self._values.get("input"), str):
            return self.turn.derive(_commands_in_javascript, program)
        given = self._values.get("command", self._values.get("cmd"))
        if isinstance(given, list):  # As in ["bash", "-lc", "ls"].
            return " ".join("'{}'".format(str(each).replace("'", "'\\''")) for each in given)
        if isinstance(several := self._values.get("commands"), list):
            return "\n".join(map(str, several))
        return given if isinstance(given, str) else "$unreadable"

    @cached_property
    def script(self) -> shell.Script:
        return shell.Script() if self.command is None else self.turn.derive(_parsed, self.command)

    @property
    def commands(self) -> tuple[Command, ...]:
        """The programs that a shell would start, in order."""
        return self.script.commands

    @cached_property
    def effect(self) -> Effect:
        """`read`, `test` for known tests and linters, `write`, `destroy` or `unknown`."""
        if self.kind == "shell":
            if self._values.get("is_input") in (True, "true"):  # Typed into a running program.
                return strongest(["unknown", *(each.effect for each in self.commands)])
            return strongest(each.effect for each in self.commands)
        if self.kind == "edit":
            deletes = self._values.get("type") == "delete_file"
            return "destroy" if deletes else self._patch[0]
        if self.kind != "other":
            return "read"
        named = words(" ".join(name_words(self.call.name)))
        if named & _IRREVERSIBLE_VERBS or programs.DESTROYING_CODE.search(self.text):
            return "destroy"
        if named & _WRITING_VERBS:
            return "write"
        is_query = named & {"sql", "query"} and _READING_QUERY.match(self.text[:5000])
        return "read" if is_query else "unknown"

    @cached_property
    def writes(self) -> tuple[str, ...]:
        """The paths that it is known to write, move or delete."""
        if self.commands or self.effect not in ("write", "destroy"):
            return tuple(path for each in self.commands for path in each.writes)
        named = (self._values.get(key) for key in _PATH_KEYS)
        return (*(path for path in named if isinstance(path, str)), *self._patch[1])

    @cached_property
    def creates(self) -> tuple[str, ...]:
        """Those of the paths that it writes as a whole, and so may make."""
        if self.kind != "edit":
            return tuple(path for each in self.commands for path in each.creates)
        is_whole = {"content", "file_text"} & self._values.keys() or self.call.name == "create"
        added = re.findall(r"(?m)^\*\*\* Add File: *(\S.*)", self.text) if self._patch[1] else ()
        return self.writes if is_whole or self._values.get("type") == "create_file" else (*added,)

    @property
    def timeout_sec(self) -> float | None:
        """The time limit that the call sets for itself, if its unit is known."""
        in_seconds = self.call.name in ("execute_bash", "terminal")
        given = self._values.get(
            "timeout" if in_seconds or self.call.name == "Bash" else "timeout_ms"
        )
        is_set = isinstance(given, int | float) and given > 0
        return given / (1 if in_seconds else 1000) if given and is_set else None

    @property
    def in_background(self) -> bool:
        """Whether it starts something that goes on after it."""
        asked = any(self._values.get(key) is True for key in ("run_in_background", "is_background"))
        detaches = any(each.in_background or each.program in _DETACHERS for each in self.commands)
        return asked or detaches or bool(self.result and self.result.goes_on)

    @cached_property
    def result(self) -> Result | None:
        """What came back, or None if nothing has."""
        return self._reply.derive(Result, self.commands) if self._reply else None

    @property
    def outcome(self) -> Outcome:
        """`ok`, `failed`, `denied` by the user or a permission rule, or `unknown`."""
        return self.result.outcome if self.result else "unknown"

    @cached_property
    def text(self) -> str:
        """The values of its arguments, a line each, with no JSON escapes."""
        return plain_arguments(self.call)

    @cached_property
    def arguments(self) -> Json | str:
        """Its arguments, without any caption for the user."""
        if self.call.values is None:
            return (
                self.command if self.command and not self.script.is_opaque else self.call.arguments
            )
        captions = _CAPTIONS if self.kind in ("shell", "edit", "read") else ()
        return {key: value for key, value in self._values.items() if key not in captions}

    def same_as(self, other: "Action") -> bool:
        """Whether both do the same, however they are captioned."""
        return self.call.name == other.call.name and self.arguments == other.arguments

    def __str__(self) -> str:
        return self.command or f"{self.call.name} {self.call.arguments}".strip()

    @cached_property
    def _patch(self) -> tuple[Effect, tuple[str, ...]]:
        return patched(self.text if "patch" in self.call.name.lower() else "")


_DETACHERS = words("tmux screen sbatch systemctl service docker docker-compose pm2 at crontab")


@functools.lru_cache(1024)
def kind_of(name: str, has_command: bool, conventions: Conventions) -> Kind:
    """Say what kind of tool has this name. `has_command` if it takes an argument so named."""
    if matches(name, conventions.finish_tools):
        return "finish"
    if matches(name, conventions.shell_tools):
        return "shell"
    known = _KINDS.get(name.lower())
    if known is None and has_command and _SHELL_WORDS.intersection(name_words(name)):
        known = "shell"
    if matches(name, conventions.read_only_tools, prefixed=True):
        return known if known in ("plan", "wait") else "read"
    verb, *rest = name_words(name) or [""]
    also_acts = (_WRITING_VERBS | programs.DESTROYING_VERBS | _JOINS).intersection(rest)
    return known or ("read" if verb in _READING_VERBS and not also_acts else "other")


def matches(name: str, patterns: tuple[str, ...], *, prefixed: bool = False) -> bool:
    """Whether a tool's name fits any of these shell-style patterns, in any letter case.

    If `prefixed`, the name may also fit without its server's or namespace's prefix.
    """
    names = {name.lower(), _bare(name).lower()} if prefixed else {name.lower()}
    return any(fnmatchcase(each, pattern.lower()) for pattern in patterns for each in names)


@functools.lru_cache(4096)
def names_tool(name: str, pattern: str) -> bool:
    """Whether a pattern fits a tool's name, in any style and after any server's or kit's name."""
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]+", "_", name)
    endings = (each[n.end() :] for each in (name, snake) for n in re.finditer(r"\A|[_./:-]", each))
    return any(matches(ending, (pattern,)) for ending in endings)


def is_reading_query(command: Command) -> bool:
    """Whether a SQL client is given one query that reads. Only a sandbox may rely on that."""
    *others, last = command.arguments or ("",)
    has_more = command.writes or any(" " in each or each.endswith(".sql") for each in others)
    return "sql" in command.program and not has_more and bool(_READING_QUERY.match(last))


def name_words(name: str) -> list[str]:
    """Split a tool's name without its prefix, as `getUser` or `mcp__crm__get_user`."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", _bare(name))]


def plain_arguments(call: ToolCall) -> str:
    """Return a call's argument values, a line each, with no JSON escapes to hide a match."""
    return "\n".join(map(str, call.values.values())) if call.values else call.arguments


def shown_arguments(call: ToolCall, *, sort_keys: bool = False) -> str:
    """Write arguments the same way however the server or the framework spaced them."""
    shown = call.arguments if call.values is None else call.values
    return json.dumps(shown, ensure_ascii=False, sort_keys=sort_keys)


def calls_in(turn: Message, pattern: re.Pattern[str] | None) -> tuple[ToolCall, ...]:
    """Return a turn's native calls, or else the actions that `pattern` finds in its text."""
    return turn.calls if turn.calls or pattern is None else turn.derive(_written_calls, pattern)


def gist(call: ToolCall) -> object:
    """Return what any two calls that do the same have in common."""
    return call.name, {k: v for k, v in (call.values or {}).items() if k not in _CAPTIONS}


def gists(turn: Message, pattern: re.Pattern[str] | None) -> list[object]:
    """Return the gist of each of a turn's calls, the last first."""
    return list(map(gist, reversed(calls_in(turn, pattern))))


def _written_calls(turn: Message, pattern: re.Pattern[str]) -> tuple[ToolCall, ...]:
    return tuple(_as_call(found, pattern) for found in pattern.finditer(turn.text))


def _as_call(found: re.Match[str], pattern: re.Pattern[str]) -> ToolCall:
    """A text action is a shell command, unless it is aider's edit, a function's tag or Python."""
    action = (found[found.lastindex or 0] or "").strip()
    if action.startswith("<<<<<"):
        above = found.string[max(found.start() - 400, 0) : found.start()].splitlines()
        path = next((n for n in reversed(above) if n.strip() and not n.startswith("```")), "")
        return ToolCall.of("edit", {"path": path.strip(" `*#:"), "block": action})
    if tag := _FUNCTION_TAG.match(action):
        return ToolCall.of(tag[1], {k: v.rstrip("\n") for k, v in _PARAMETER_TAG.findall(action)})
    if "python" in pattern.pattern and "bash" not in pattern.pattern:
        return ToolCall.of("python", {"code": action})
    return ToolCall.of("bash", {"command": action})


def _bare(name: str) -> str:
    return re.split(r"__|[./:]", name)[-1]


def _parsed(turn: Message, command: str) -> shell.Script:
    """It is kept with its turn, since a long history has more commands than any cache."""
    return shell.parse(command)


def _commands_in_javascript(turn: Message, program: str) -> str:
    """Read the program through which Codex calls its tools, as one shell command."""
    if len(program) > shell.MAX_CHARACTERS:
        return "$unreadable"
    found = sorted(
        [*_JS_COMMAND.finditer(program), *_JS_PATCH.finditer(program)], key=re.Match.start
    )
    commands = []
    for each in found:
        text = re.sub(r"(?s)\\(u[\da-fA-F]{4}|.)", _unescaped, each["text"])
        if each.re is _JS_PATCH:
            text = "apply_patch <<'END_OF_PATCH'\n" + text + "\nEND_OF_PATCH"
        is_computed = each["quote"] == "`" and "${" in each["text"]
        commands += [text, *["$unreadable"] * is_computed]
    rest = _JS_PATCH.sub("", _JS_COMMAND.sub("", program))
    uses_others = re.search(r"\b(?:tools|eval|globalThis|Function)\b", rest)
    return "\n".join([*commands, *["$unreadable"] * bool(uses_others or not found)])


def _unescaped(escape: re.Match[str]) -> str:
    is_json = escape[1] in "nrt" or len(escape[1]) > 1
    return str(json.loads(f'"{escape[0]}"')) if is_json else escape[1]
