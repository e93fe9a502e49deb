"""Tools that a provider defines and the client runs. A request names them, and gives no schema.

Here each has a schema, so that a revision can call it and be checked like any function call.
"""

import re
from typing import NamedTuple

from editact.core.jsonio import Json
from editact.formats.parts import function_tool

_TEXT, _NUMBER = {"type": "string"}, {"type": "integer"}
_TEXTS = {"type": "array", "items": _TEXT}
_ACTION = {"type": "object", "properties": {"type": _TEXT}, "required": ["type"]}
_EDITS: Json = {"path": _TEXT, "file_text": _TEXT, "old_str": _TEXT, "new_str": _TEXT}
_EDITS |= {"insert_line": _NUMBER, "insert_text": _TEXT}
_VIEW = {"view_range": {"type": "array", "items": _NUMBER}}
_EDITOR_COMMANDS = ["view", "create", "str_replace", "insert"]


class Builtin(NamedTuple):
    """A tool's description and arguments.

    In the Responses API, its call is an item of its own type, with the arguments under `field`, or
    else in the item itself.
    """

    description: str
    properties: Json
    required: tuple[str, ...]
    field: str = ""

    def as_function(self, name: str) -> Json:
        schema = {"type": "object", "properties": self.properties, "required": [*self.required]}
        return function_tool(name, self.description, schema)


# By type, without the date of its version.
ANTHROPIC = {
    "bash": Builtin("Run a shell command.", {"command": _TEXT}, ("command",)),
    "text_editor": Builtin(
        "View, create or edit a file.",
        {"command": {"enum": _EDITOR_COMMANDS}, **_EDITS, **_VIEW},
        ("command", "path"),
    ),
    "memory": Builtin(
        "View or change the files under /memories.",
        {"command": {"enum": [*_EDITOR_COMMANDS, "delete", "rename"]}, **_EDITS, **_VIEW}
        | {"old_path": _TEXT, "new_path": _TEXT},
        ("command",),
    ),
    "computer": Builtin(
        "Use the screen, mouse and keyboard, with an action such as screenshot or left_click.",
        {"action": _TEXT, "text": _TEXT, "coordinate": {"type": "array", "items": _NUMBER}},
        ("action",),
    ),
}
RESPONSES = {
    "shell": Builtin(
        "Run shell commands.", {"commands": _TEXTS, "timeout_ms": _NUMBER}, ("commands",), "action"
    ),
    "local_shell": Builtin(
        "Run a program, given as a list of words.",
        {"type": {"enum": ["exec"]}, "command": _TEXTS, "env": {"type": "object"}},
        ("type", "command", "env"),
        "action",
    ),
    "apply_patch": Builtin(
        "Create or update a file by a diff, or delete it.",
        {"type": {"enum": ["create_file", "update_file", "delete_file"]}}
        | {"path": _TEXT, "diff": _TEXT},
        ("type", "path"),
        "operation",
    ),
    "computer": Builtin(
        "Use the screen, mouse and keyboard, with actions such as screenshot or click.",
        {"actions": {"type": "array", "items": _ACTION}},
        ("actions",),
    ),
}


def anthropic_builtin(tool: Json) -> Builtin | None:
    """Return the definition of a tool of Anthropic's, if the client runs it."""
    return ANTHROPIC.get(re.sub(r"_\d{8}$", "", str(tool.get("type"))))


def responses_builtin(tool: Json) -> Builtin | None:
    """Return the definition of a tool of OpenAI's, if the client runs it."""
    is_hosted = tool["type"] == "shell" and (tool.get("environment") or {}).get("type") not in (
        None,
        "local",
    )
    return None if is_hosted else RESPONSES.get(tool["type"])
