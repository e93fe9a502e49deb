"""Content parts, tool results and tool definitions in OpenAI's chat format."""

from editact.core.jsonio import Json


def thinking(text: str) -> Json:
    """Make a content part for reasoning that the judge should see, but no edit can write back."""
    return {"type": "thinking", "thinking": text}


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def function_tool(name: str, description: str | None, parameters: Json | None) -> Json:
    function = {"name": name, "description": description or "", "parameters": parameters or {}}
    return {"type": "function", "function": function}


def named_choice(name: str | None) -> Json:
    """Make the `tool_choice` that requires one tool."""
    return {"type": "function", "function": {"name": name}}


def tool_message(call_id: str | None, content: object) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": content}
