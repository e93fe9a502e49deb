"""Chat Completions' older `functions` and `function_call`, converted to and from tool calls."""

from editact.core.jsonio import Json


def with_tool_calls(message: Json) -> Json:
    """Convert a message. The older calls have no ids."""
    if message.get("role") == "function":
        return message | {"role": "tool"}
    if not (call := message.get("function_call")):
        return message
    kept = {key: value for key, value in message.items() if key != "function_call"}
    return kept | {"tool_calls": [{"id": "", "type": "function", "function": call}]}


def with_function_call(turn: Json) -> Json:
    """Convert a turn with at most one call back."""
    kept = {key: value for key, value in turn.items() if key != "tool_calls"}
    return kept | {"function_call": turn["tool_calls"][0]["function"]} if kept != turn else turn
