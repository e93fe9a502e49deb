"""Content parts and tool definitions in OpenAI's chat format."""

from editact.core.jsonio import Json


def thinking(text: str) -> Json:
    """Make a content part for reasoning that the judge should see, but no edit can write back."""
    return {"type": "thinking", "thinking": text}


def text_part(text: str) -> Json:
    """Make a content part of plain text."""
    return {"type": "text", "text": text}


def function_tool(name: str, description: str | None, parameters: Json | None) -> Json:
    """Declare a tool in chat form."""
    function = {"name": name, "description": description or "", "parameters": parameters or {}}
    return {"type": "function", "function": function}
