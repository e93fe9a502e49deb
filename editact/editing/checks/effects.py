"""What an action does: whether it reads, writes, changes code or runs it."""

import functools
import re

from editact.editing.judges.actions import Action

MAX_COMMAND_CHARACTERS = 20_000

_HEREDOC = re.compile(r"(<<-?\s*['\"]?(\w+)['\"]?[^\n]*)\n.*?(?:\n\s*\2\b|\Z)", re.DOTALL)
_QUOTED = re.compile(r"'[^']*'|\"(?:[^\"\\]|\\.)*\"")
_DISCARDED = re.compile(r"[\d&]?>\s*(?:&\d|/dev/null)")
_SEPARATOR = re.compile(r"[;&|\n`(]+|\s-exec(?:dir)?\s|\bxargs(?:\s+-\S+)*(?:\s+\{\})?")
_PROGRAM = re.compile(
    r"\s*(?:(?:\w+=\S*|sudo|time|timeout \S+|do|then|else|if|!)\s+)*([\w./][\w./+-]*)(?![^\s)\"])"
)
_SCRIPT_COMMAND = re.compile(
    r"tools\.exec_command\(\s*\{[^{}]{0,500}?\bcmd[\"']?\s*:\s*([\"'`])((?:\\.|(?!\1)[^\\])*+)\1"
)
# Programs that print what is there, unless an option or a redirection makes them write.
_READERS = frozenset(
    {
        *("ls", "cat", "head", "tail", "grep", "egrep", "fgrep", "rg", "wc", "pwd", "nl", "tree"),
        *("stat", "file", "which", "diff", "cmp", "comm", "cut", "echo", "printf", "sort", "uniq"),
        *("find", "sed", "awk", "tr", "du", "df", "jq", "md5sum", "sha256sum", "basename", "rev"),
        *("dirname", "readlink", "realpath", "paste", "tac", "bc", "expr", "test", "git", "cd"),
        *("for", "while", "read", "done", "fi", "true", "zcat", "less", "more"),
    }
)
_IDEMPOTENT_WRITERS = frozenset(
    {"mkdir", "touch", "chmod", "chown", "cp", "mv", "rm", "rmdir", "ln", "tar", "zip", "gzip"}
)
_WRITERS = _IDEMPOTENT_WRITERS | {
    *("tee", "patch", "apply_patch", "truncate", "dd", "rsync", "unzip", "gunzip", "kill", "pkill")
}
_WRITING_OPTION = re.compile(
    r">|\b(?:sed|perl)\b[^|;&\n]* -(?:\w*i|-in-place)|\bsort\b[^|;&\n]* -\w*o|\s-delete\b"
    r"|\buniq(?: -\S+)* [^\s|;&-]\S* [^\s|;&]"
    r"|\bgit (?!(?:-C \S+ |--no-pager )*+(?:status|diff|log|show|grep|blame|ls-\w+|rev-\w+|shortlog"
    r"|(?:branch|tag|remote)(?: -[alrv]+| --(?:list|show-current))*\s*(?:$|[|;&]))(?:\b|$))"
    r"|\b(?:pip3?|npm|apt|apt-get) (?:install|uninstall|remove)\b|\bdocker (?:rm|rmi|stop|kill)\b"
)
_WRITING_STATEMENT = re.compile(
    r"\b(?:insert into|update \S+ set|delete from|(?:drop|alter|create) (?:table|index|view))\b"
    r"|\.write(?:_text|lines)?\(",
    re.IGNORECASE,
)
_READING_STATEMENT = re.compile(r"\s*(?:select|show|describe|desc|explain)\b", re.IGNORECASE)
_WRITING_VERBS = frozenset(
    {
        *("write", "edit", "editor", "replace", "insert", "patch", "update", "set", "create"),
        *("delete", "remove", "add", "send", "post", "put", "book", "cancel", "modify", "return"),
        *("exchange", "pay", "refund", "move", "rename", "save", "close", "merge", "transfer"),
    }
)
_CODE_FILE = (
    r"[\w./-]{1,200}\.(?:py|[cm]?[jt]sx?|go|rs|java|kt|c|cc|cpp|h|hpp|cs|rb|php|sh|swift)\b"
)
_NAMES_CODE = re.compile(rf"(?<![\w./-]){_CODE_FILE}")
_EDITS_CODE = re.compile(
    rf"(?:>|\btee(?: -a)?|(?:Update|Add) File:)\s*({_CODE_FILE})"
    rf"|\b(?:sed|perl)\b[^|;&\n]* -\w*i\b[^|;&\n]*\s({_CODE_FILE})"
)


def command_of(action: Action) -> str | None:
    """Return an action's shell command, or None if it is a call of another kind."""
    if (values := action.call.values) is None:
        return _command_in_script(action.call.arguments[:MAX_COMMAND_CHARACTERS])
    command = values.get("command", values.get("cmd"))
    if command is None and isinstance(values.get("commands"), list):
        command = "\n".join(map(str, values["commands"]))
    if isinstance(command, list):  # As in ["bash", "-lc", "ls"].
        words = list(map(str, command))
        command = words[-1] if words[1:2] in (["-c"], ["-lc"]) else " ".join(words)
    is_editor = "path" in values
    return command[:MAX_COMMAND_CHARACTERS] if isinstance(command, str) and not is_editor else None


@functools.lru_cache(256)
def _command_in_script(script: str) -> str | None:
    """Read the commands and patches of a JavaScript program, which is how Codex calls its tools."""
    commands = [
        re.sub(r"\\(.)", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), found[2])
        for found in _SCRIPT_COMMAND.finditer(script)
    ]
    if "tools.apply_patch(" in script:
        files = " ".join(re.findall(r"(?:Update|Add) File: [\w./-]+", script))
        commands.append(f"apply_patch {files}")
    return "\n".join(commands) or None


@functools.lru_cache(256)
def programs(command: str) -> tuple[str, ...]:
    """Return the programs that a shell command starts, in order."""
    found = map(_PROGRAM.match, _SEPARATOR.split(_unquoted(command)))
    return tuple(each[1] for each in found if each)


def writes(action: Action) -> bool:
    """Whether the action is known to change something. Running a program is not counted."""
    if (command := command_of(action)) is None:
        named = not _WRITING_VERBS.isdisjoint(action.name_words) and not action.only_reads
        return named or bool(_WRITING_STATEMENT.match(action.text.lstrip()))
    if not _WRITERS.isdisjoint(programs(command)) or _WRITING_OPTION.search(_unquoted(command)):
        return True
    return not _READERS.issuperset(programs(command)) and bool(_WRITING_STATEMENT.search(command))


def only_reads(action: Action) -> bool:
    """Whether the action is known to change nothing."""
    if (command := command_of(action)) is None:
        is_query = bool(_READING_STATEMENT.match(action.text))
        return action.only_reads or (is_query and not writes(action))
    moves = re.search(r"\bcd (?!/)", command)
    return _READERS.issuperset(programs(command)) and not moves and not writes(action)


def is_idempotent(action: Action) -> bool:
    """Whether doing the action twice is known to have the effect of doing it once."""
    if (command := command_of(action)) is None:
        return only_reads(action)
    accumulates = re.search(r">>|\bcd (?!/)|\bsed\b.* -\w*i|\bgit ", _unquoted(command))
    known = (_READERS | _IDEMPOTENT_WRITERS).issuperset(programs(command))
    return only_reads(action) or (known and not accumulates)


def changed_code(action: Action) -> str | None:
    """Return the source file that an action edits, if it edits one and runs nothing."""
    if runs_code(action) or not writes(action):
        return None
    if (command := command_of(action)) is not None:
        found = _EDITS_CODE.search(command if "apply_patch" in command else _unquoted(command))
        return found and (found[1] or found[2])
    values = action.call.values or {}
    paths = [str(value) for key, value in values.items() if re.search("path|file_?name", key)]
    patch = action.text[:200] if "patch" in action.name_words else ""
    found = _NAMES_CODE.search(" ".join(paths) or patch)
    return found[0] if found else None


def runs_code(action: Action) -> bool:
    """Whether the action may run a program or a test, beyond reading and writing files."""
    if (command := command_of(action)) is None:
        return not (only_reads(action) or writes(action))
    return not (_READERS | _WRITERS).issuperset(programs(command))


@functools.lru_cache(256)
def _unquoted(command: str) -> str:
    """Drop here-documents, quoted text and redirections that keep nothing."""
    bare = _QUOTED.sub(_substitutions_in, _HEREDOC.sub(r"\1", command))
    return _DISCARDED.sub("", bare)


def _substitutions_in(quoted: re.Match[str]) -> str:
    """Inside double quotes, `$(...)` still runs a command."""
    found = re.findall(r"\$\([^()]*\)", quoted[0]) if quoted[0][0] == '"' else []
    return "''" + "".join(found)
