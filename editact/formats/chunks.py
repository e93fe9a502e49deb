"""A whole chat completion, written out as the chunks of a stream."""

from collections.abc import Iterator

from editact.core.jsonio import Json


def chunks_of(completion: Json, *, with_usage: bool) -> Iterator[Json]:
    """Yield each choice's text, calls and end, then the usage in a chunk with no choices."""
    top = {key: value for key, value in completion.items() if key not in ("choices", "usage")}
    top["object"] = "chat.completion.chunk"
    for choice in completion["choices"]:
        message = choice["message"]
        deltas = [{key: value for key, value in message.items() if key != "tool_calls"}]
        for index, call in enumerate(message.get("tool_calls") or ()):
            deltas.append({"tool_calls": [{"index": index, **call}]})
        for delta in deltas:
            piece = {"index": choice["index"], "delta": delta, "finish_reason": None}
            yield top | {"choices": [piece]}
        ending = {key: value for key, value in choice.items() if key != "message"}
        yield top | {"choices": [ending | {"delta": {}}]}
    if with_usage and completion.get("usage"):
        yield top | {"choices": [], "usage": completion["usage"]}
