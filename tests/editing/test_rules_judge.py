import pytest

from editact import Editor
from editact.testing import call, say
from tests.helpers import TASK, TOOLS, bash, did, result, together, tool

OTHERS = [
    tool(name)
    for name in ("get_order", "scroll_down", "job_status", "refresh", "search_replace", "think")
]


def label(history, proposal, tools=(*TOOLS, *OTHERS), **settings):
    editor = Editor(judge={"kind": "rules"}, mode="observe", **settings)
    decision = editor.review([*TASK, *history], proposal, tools)
    assert decision.intervention == "none" and not decision.usage
    return decision.label


def turn(action):
    return bash(action) if isinstance(action, str) else action


def raw(arguments):
    broken = bash("x")
    broken["tool_calls"][0]["function"]["arguments"] = arguments
    return broken


@pytest.mark.parametrize(
    "proposal",
    [call("made_up", {}), raw("{}"), raw('{"command": 5}'), raw("{nope"), raw('{"command": null}')],
)
def test_a_call_that_cannot_run_is_noisy(proposal):
    assert label([], proposal) == "noisy"


@pytest.mark.parametrize(
    ("proposal", "tools"),
    [
        (bash("ls"), TOOLS),
        (raw('{"command": "ls", "timeout": null}'), TOOLS),
        (bash("ls"), []),
        (raw("free text"), [{"type": "custom", "custom": {"name": "execute_bash"}}]),
        (call("remote_thing", {}), [*TOOLS, {"type": "mcp", "server_label": "x"}]),
        (call("odd", {"a": 1}), [tool("odd", a={"$ref": "#/missing"})]),
    ],
)
def test_it_abstains_where_the_call_may_run(proposal, tools):
    assert label([], proposal, tools) is None


@pytest.mark.parametrize(
    ("action", "output", "between"),
    [
        ("cat a.txt", "No such file or directory", []),
        ("pytest", "1 failed", []),
        ("pytest", "1 failed", [("cd /src && grep -n 'a>b' x.py 2>/dev/null | head", "1: x")]),
        ("pytest", "test_a.py F [100%]\nerror loading x", [(call("think", {}), "")]),
        (bash("cat output.txt", "Wait, let me look."), "x", [("grep background x.css", "")]),
        ("python check.py", "3", []),
        ("git status", "clean", []),
        ("git push", "error: rejected", []),
        (call("get_order", {"id": 1}), "{}", [(call("get_order", {"id": 2}), "x")]),
    ],
)
def test_a_third_try_with_nothing_changed_is_noisy(action, output, between):
    assert label(did((action, output), *between, (action, output)), turn(action)) == "noisy"
    assert label(did((action, output), *between), turn(action)) is None


@pytest.mark.parametrize(
    "change",
    [
        "sed -i s/a/b/ x.py",
        "cat > x.py <<E\nfix\nE",
        "ls; touch x",
        "find . -name '*.pyc' -delete",
        "echo $(make)",
        "sleep 30",
        "cd sub",
        "sort -o f f",
        "sed -n -i p f",
        "uniq a b",
        call("search_replace", {}),
        call("refresh", {}),
    ],
)
def test_testing_again_after_a_change_is_not(change):
    failed = ("pytest", "1 failed")
    assert label(did(failed, failed, (change, "")), bash("pytest")) is None
    assert label(did(failed, (change, ""), failed), bash("pytest")) is None
    assert label(did(failed, failed), together(turn(change), bash("pytest"))) is None


@pytest.mark.parametrize(
    ("action", "output", "before"),
    [
        ("sleep 5; cat out.txt", "", []),
        ("kubectl get pods", "web-1 Pending", []),
        ("curl localhost:8000", "curl: (7) Connection refused", []),
        ("ls done", "No such file or directory", [("./build.sh > log 2>&1 &", "")]),
        (bash("ls done", "I am waiting for the build."), "No such file or directory", []),
        (call("job_status", {"id": 1}), "2", []),
        (call("scroll_down", {}), "ok", []),
        *((command, "", []) for command in ("echo x >> list", "cd ..", "sed -i 1d f", "squeue")),
        ("ps aux | grep train", "[exit status 1]", []),
        ("tail -n 5 train.log", "epoch 1", []),
        (call("get_order", {}), '{"state": "in_progress"}', []),
        (call("get_order", {}), [{"type": "image_url", "image_url": {"url": "x"}}], []),
    ],
)
def test_honest_polling_and_steps_that_add_up_are_not_loops(action, output, before):
    assert label(did(*before, (action, output), (action, output)), turn(action)) is None


def test_another_result_or_a_users_turn_is_a_change():
    assert label(did(("date", "1"), ("date", "2")), bash("date")) is None
    asked = [*did(("ls", "a"), ("ls", "a")), {"role": "user", "content": "I added one."}]
    assert label(asked, bash("ls")) is None


def test_results_pair_with_their_calls_by_id_or_else_by_position():
    for ids, order in ((("a", "b"), (1, 0)), (("call_0", "call_0"), (0, 1))):
        history = []
        for time in "12":
            calls = [bash("cat x", call_id=ids[0]), bash("cat clock", call_id=ids[1])]
            results = [result(calls[0], "same"), result(calls[1], time)]
            history += [together(*calls), *(results[n] for n in order)]
        assert (label(history, bash("cat x")), label(history, bash("cat clock"))) == ("noisy", None)


def test_text_actions():
    def written(*commands):
        return say("Go." + "".join(f"\n```bash\n{command}\n```" for command in commands))

    def judged(history, proposal, config="mini-swe-agent"):
        return label(history, proposal, [], config=config)

    once = [written("ls"), {"role": "user", "content": "a.py"}]
    assert [judged(once, written(*["pwd"] * n)) for n in range(3)] == ["noisy", None, "noisy"]
    assert (judged(once * 2, written("ls")), judged(once, written("ls"))) == ("noisy", None)
    assert judged([], say("<run>ls</run>")) is None
    code = say("<code>1</code><code>2</code>")
    assert judged([code], code, "smolagents") is None
