"""`run_ahead`: a turn that only reads runs while it is judged."""

from editact.loop import build_graph
from editact.testing import call, say, verdict
from tests.helpers import TASK, eventually, prompt_of, together


def test_only_reads_run_early_and_a_rejected_ones_result_reaches_nobody(serve):
    ran, before_verdict = [], []

    def get(name: str) -> str:
        """Read."""
        ran.append(name)
        return name.upper()

    def put() -> str:
        """Write."""
        ran.append("put")
        return "ok"

    def judging(label, awaited=None):
        def answer(request):
            eventually(lambda: awaited is None or awaited in ran)
            before_verdict.append(list(ran))
            return verdict(label)

        return answer

    mixed = together(call("get", {"name": "d"}), call("put"))
    server = serve(
        actor=[call("get", {"name": "aa"}), call("get", {"name": "bb"}), mixed, say("Done.")],
        judge=[judging("critical", "aa"), judging("noisy", "bb"), *[judging("critical")] * 2],
        reviser=[call("get", {"name": "cc"}, "Better.")],
    )
    graph = build_graph([get, put], run_ahead=True, read_only_tools=["get"], **server.settings)
    state = graph.invoke({"messages": TASK})
    assert before_verdict[-1] == ["aa", "bb", "cc"] and ran == ["aa", "bb", "cc", "d", "put"]
    assert [m["content"] for m in state["messages"] if m["role"] == "tool"] == [
        "AA",
        "CC",
        "D",
        "ok",
    ]
    assert not any("BB" in prompt_of(request) for request in server.requests())
