"""Tool calls written as text, for a model whose chat template knows no tools."""

import json
import re
from collections.abc import Sequence

from editact.core.messages import Message, ToolCall, ToolSpec
from editact.core.protocols import Completion, Request
from editact.core.schemas import find_tool

SHELL, SEARCH, FINISH = "execute_bash", "search_api", "finish"
MISREAD = "as text, it would not be read as the same calls"

_ACTION = re.compile(
    r"^[ \t]*(?:(?P<fence>`{3,})(?P<kind>[\w.-]*)[ \t]*\r?\n|Answer:)", re.MULTILINE
)
_SHELL_KINDS = ("", "bash", "sh", "shell", "console")


def _example_turn(thought: str, tool: str, **arguments: str) -> Message:
    return Message.of("assistant", thought, [ToolCall.of(tool, arguments)])


_SHELL_EXAMPLE = (
    Message.of("user", "Which colour is named in the theme file?"),
    _example_turn("I need the name of the theme file.", SHELL, command="ls"),
    Message.of("tool", "logo.png\ntheme.ini"),
    _example_turn("The theme file is theme.ini, so I read it.", SHELL, command="cat theme.ini"),
    Message.of("tool", "colour = teal"),
    _example_turn("The file names teal.", FINISH, answer="teal"),
)
_SEARCH_EXAMPLE = (
    Message.of("user", "In which town is the builder of Corvin Bridge based?"),
    _example_turn("I need the builder's name.", SEARCH, query="Corvin Bridge"),
    Message.of(
        "tool", "1. Corvin Bridge\ncorpus://Corvin_Bridge\nIt was built by the firm Altmark."
    ),
    _example_turn("Altmark built it, so I look that up.", SEARCH, query="Altmark"),
    Message.of(
        "tool", "1. Altmark\ncorpus://Altmark\nAltmark is a firm of builders, based in Tessel."
    ),
    _example_turn("Altmark is based in Tessel.", FINISH, answer="Tessel"),
)
_EXAMPLES = {SHELL: _SHELL_EXAMPLE, SEARCH: _SEARCH_EXAMPLE}


def as_text(request: Request) -> Request:
    """Rewrite a request so that it has no tools, and explains the text format instead."""
    if not request.tools or request.tool_choice == "none":
        return request.changed(tools=(), tool_choice=None)
    instructions = [message.text for message in request.messages if message.is_instruction]
    turns = [message for message in request.messages if not message.is_instruction]
    if find_tool(FINISH, request.tools):
        examples = (each for name, each in _EXAMPLES.items() if find_tool(name, request.tools))
        turns[:0] = next(examples, ())
    system = Message.of("system", "\n".join([*instructions, _format_instructions(request.tools)]))
    messages = [system, *(message.derive(_message_as_text) for message in turns)]
    return request.changed(messages=messages, tools=(), tool_choice=None)


def from_text(completion: Completion, tools: Sequence[ToolSpec]) -> Completion:
    """Parse the first action in a reply as a call, and drop the text after it."""
    text = completion.message.text
    if not tools or not (found := _ACTION.search(text)):
        return completion
    thought = text[: found.start()].strip().removeprefix("Thought:").strip()
    body, cut = text[found.end() :], completion.cut
    if not found["fence"]:
        if not find_tool(FINISH, tools):
            return completion.changed(message=Message.of("assistant", body.strip()))
        call = ToolCall.of(FINISH, {"answer": body.strip()})
    else:
        if closed := re.search(rf"^[ \t]*{found['fence']}[ \t]*\r?$", body, re.MULTILINE):
            body, cut = body[: closed.start()], False
        if found["kind"].lower() in _SHELL_KINDS and not find_tool(found["kind"], tools):
            call = ToolCall.of(SHELL, {"command": body.strip()})
        else:
            call = ToolCall(name=found["kind"], arguments=body.strip() or "{}")
    message = Message.of("assistant", thought, [call])
    return completion.changed(message=message, cut=cut)


def reads_back(turn: Message, request: Request) -> bool:
    """Return whether a turn of a request, written as text, is read as the same calls.

    It is not if it has several, an argument that text leaves out, or an action in its thought.
    """
    if request.tool_choice == "none" or not request.tools:
        return True
    if turn.calls and _ACTION.search(f"Thought: {turn.thought}"):
        return False
    read = from_text(Completion(message=turn.derive(_message_as_text)), request.tools).message
    return list(map(_meaning, read.calls)) == list(map(_meaning, turn.calls))


def call_opening(tools: Sequence[ToolSpec]) -> str:
    """Return the text that a call to any of these tools must start with."""
    names = [tool.name for tool in tools if tool.name != FINISH]
    return "```" + ("bash" if SHELL in names else names[0] if len(names) == 1 else "")


def _format_instructions(tools: Sequence[ToolSpec]) -> str:
    lines = ['Begin each reply with "Thought:" and one short sentence. Then do one of these:']
    for tool in tools:
        if tool.name == SHELL:
            lines.append("- Run one command, in a ```bash block.")
        elif tool.name != FINISH:
            schema = json.dumps(tool.parameters.get("properties", {}))
            lines.append(
                f"- Write JSON arguments in a ```{tool.name} block. {tool.description} {schema}"
            )
    return "\n".join([*lines, '- When the task is done, write "Answer:" and the answer.'])


def _message_as_text(message: Message) -> Message:
    if message.role == "tool":
        return Message.of("user", f"Output:\n{message.text}")
    if not message.calls:
        return Message.of(message.role, message.text)
    actions = "\n".join(map(_call_as_text, message.calls))
    return Message.of("assistant", f"Thought: {message.thought}\n{actions}")


def _call_as_text(call: ToolCall) -> str:
    values = call.values or {}
    if call.name == FINISH:
        texts = (value for value in values.values() if isinstance(value, str))
        return f"Answer: {values.get('answer', max(texts, key=len, default=''))}"
    kind = "bash" if call.name == SHELL else call.name
    body = values.get("command", "") if call.name == SHELL else call.arguments
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", str(body)))])
    return f"{fence}{kind}\n{body}\n{fence}"


def _meaning(call: ToolCall) -> tuple[str, object]:
    """Reduce a call to what it does. Outer spaces and the name of a sole answer do not count."""
    given = {name: value for name, value in (call.values or {}).items() if value is not None}
    is_answer = call.name == FINISH and len(given) <= 1
    if is_answer or (call.name == SHELL and given.keys() == {"command"}):
        return call.name, "".join(map(str, given.values())).strip()
    return call.name, given
