"""Tool calls written as text, for a model whose chat template knows no tools."""

import json
import re
from collections.abc import Sequence

from editact.core.messages import Message, ToolCall, ToolSpec
from editact.core.protocols import Completion, Request
from editact.core.schemas import find_tool

SHELL, SEARCH, FINISH = "execute_bash", "search_api", "finish"

_ACTION = re.compile(
    r"^[ \t]*(?:(?P<fence>`{3,})(?P<kind>[\w.-]*)[ \t]*\r?\n|Answer:)", re.MULTILINE
)
_OPEN_FENCE = re.compile(r"```[\w.-]+\Z")
_SHELL_KINDS = ("", "bash", "sh", "shell", "console")
_EXAMPLE = (
    Message.of("user", "Which colour is named in the theme file?"),
    Message.of(
        "assistant",
        "I need the name of the theme file.",
        [ToolCall.of(SHELL, {"command": "ls"})],
    ),
    Message.of("tool", "logo.png\ntheme.ini"),
    Message.of(
        "assistant",
        "The theme file is theme.ini, so I read it.",
        [ToolCall.of(SHELL, {"command": "cat theme.ini"})],
    ),
    Message.of("tool", "colour = teal"),
    Message.of("assistant", "The file names teal.", [ToolCall.of(FINISH, {"answer": "teal"})]),
)
_SEARCH_EXAMPLE = (
    Message.of("user", "In which town is the builder of Corvin Bridge based?"),
    Message.of(
        "assistant", "I need the builder's name.", [ToolCall.of(SEARCH, {"query": "Corvin Bridge"})]
    ),
    Message.of(
        "tool", "1. Corvin Bridge\ncorpus://Corvin_Bridge\nIt was built by the firm Altmark."
    ),
    Message.of(
        "assistant",
        "Altmark built it, so I look that up.",
        [ToolCall.of(SEARCH, {"query": "Altmark"})],
    ),
    Message.of(
        "tool", "1. Altmark\ncorpus://Altmark\nAltmark is a firm of builders, based in Tessel."
    ),
    Message.of(
        "assistant", "Altmark is based in Tessel.", [ToolCall.of(FINISH, {"answer": "Tessel"})]
    ),
)


def as_text(request: Request) -> Request:
    """Rewrite a request so that it has no tools, and explains the text format instead."""
    if not request.tools or request.tool_choice == "none":
        return request.changed(tools=(), tool_choice=None)
    instructions = [message.text for message in request.messages if message.is_instruction]
    turns = [message for message in request.messages if not message.is_instruction]
    examples = (
        ((SHELL, _EXAMPLE), (SEARCH, _SEARCH_EXAMPLE)) if find_tool(FINISH, request.tools) else ()
    )
    turns = [*next((each for name, each in examples if find_tool(name, request.tools)), ()), *turns]
    system = Message.of("system", "\n".join([*instructions, _format_of(request.tools)]))
    messages = [system, *(message.derive(_written) for message in turns)]
    return request.changed(messages=messages, tools=(), tool_choice=None)


def from_text(completion: Completion, tools: Sequence[ToolSpec], prefill: str = "") -> Completion:
    """Read the first action in a reply as a call. What follows it is the model's guesswork."""
    text = completion.message.text
    if prefill and not text.lstrip().startswith("Thought:"):  # Or the server ignored the prefill.
        text = f"{prefill}\n{text.lstrip()}" if _OPEN_FENCE.search(prefill) else prefill + text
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
        if found["kind"].lower() in _SHELL_KINDS:
            call = ToolCall.of(SHELL, {"command": body.strip()})
        else:
            call = ToolCall(name=found["kind"], arguments=body.strip() or "{}")
    message = Message.of("assistant", thought, [call])
    return completion.changed(message=message, cut=cut)


def call_opening(tools: Sequence[ToolSpec]) -> str:
    """Return the text with which a call starts, as far as these tools settle it."""
    names = [tool.name for tool in tools if tool.name != FINISH]
    return "```" + ("bash" if SHELL in names else names[0] if len(names) == 1 else "")


def _format_of(tools: Sequence[ToolSpec]) -> str:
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


def _written(message: Message) -> Message:
    if message.role == "tool":
        return Message.of("user", f"Output:\n{message.text}")
    if not message.calls:
        return Message.of(message.role, message.text)
    actions = "\n".join(map(_written_call, message.calls))
    return Message.of("assistant", f"Thought: {message.thought}\n{actions}")


def _written_call(call: ToolCall) -> str:
    values = call.values or {}
    if call.name == FINISH:
        return f"Answer: {values.get('answer', '')}"
    kind, body = (
        ("bash", values.get("command", "")) if call.name == SHELL else (call.name, call.arguments)
    )
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", str(body)))])
    return f"{fence}{kind}\n{body}\n{fence}"
