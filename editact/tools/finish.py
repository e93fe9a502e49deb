"""`finish`: the call that ends a run."""

from editact.core.jsonio import Json
from editact.core.messages import ToolSpec

_ANSWER = "The answer to the question, or a short account of the work."


class Finish:
    """Ends the run with an answer."""

    spec = ToolSpec.of(
        "finish",
        "End the task. Call this only once the work is done and you have checked it.",
        {"type": "object", "properties": {"answer": {"type": "string", "description": _ANSWER}}},
    )

    async def run(self, arguments: Json) -> str:
        return str(arguments.get("answer", ""))
