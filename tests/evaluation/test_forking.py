"""`compare --fork`, in real Docker."""

import json

from editact.records.reader import read_run
from editact.testing import say
from tests.evaluation.playing import episodes_in, quick
from tests.helpers import bash, editact


def following(request):
    """Runs the commands that the instruction lists, one a step, and then answers."""
    messages = request.body.get("messages", [{"role": "user", "content": ""}])
    commands = next(m["content"] for m in messages if m["role"] == "user").split(" THEN ")
    done = sum(message["role"] == "tool" for message in messages)
    return bash(commands[done], "My own thought.") if done < len(commands) else say("Done.")


def task(name, *commands, check="test -e done"):
    return {"id": name, "instruction": " THEN ".join(commands), "check": check}


def three_tasks(folder):
    return quick(
        folder,
        task("kept", "ls", "touch done"),
        task("rescued", "mkdir in; cd in; date >log", "touch WRONG", check="test -e in/done"),
        task("broken", "touch WRONG", check="test -e WRONG"),
    )


def test_a_run_is_shared_until_its_first_rewrite_and_goes_on_in_the_same_state(compare, tmp_path):
    done = compare(three_tasks(tmp_path), following, "react,editact", fork=True)
    assert done.rewards == [1, 1, 0, 1, 1, 0]
    forks = [episode.fork for episode in done.episodes[1::2]]
    assert [(fork.step, fork.differences) for fork in forks] == [(None, ()), (2, ()), (1, ())]
    versus = done.strategies["editact"]["versus"]
    assert (versus["rescued_tasks"], versus["broken_tasks"]) == (["rescued"], ["broken"])
    # ReAct's eight turns, and one answer after each rewrite.
    assert len(done.server.requests("actor")) == 8 + 2
    react, forked = map(read_run, done.runs[:2])
    assert forked.usage["actor"] == react.usage["actor"] and forked.usage["judge"].calls == 2
    assert done.episodes[1].seconds > done.episodes[0].seconds


def test_strategies_are_added_to_a_folder_without_playing_react_again(models, tmp_path):
    server, settings = models(following)
    (tmp_path / "models.yaml").write_text(json.dumps(settings | {"sandbox": {"kind": "docker"}}))
    (tmp_path / "other.yaml").write_text("reasoning_in: content")
    suite, out = quick(tmp_path, task("t", "ls", "touch WRONG")), tmp_path / "out"

    def run(strategies):
        words = ("--strategies", strategies, "--out", out, "--config", tmp_path / "models.yaml")
        ran = editact("compare", suite, "--fork", "--no-check", *words)
        assert ran.returncode == 0, ran.stderr
        return len(server.requests("actor"))

    assert run("react") == 3
    assert run(f"editact@{tmp_path / 'other.yaml'}") == 3 + 1
    assert run("best2-trajectory") == 4 + 2 * 3
    assert [(each["strategy"], each["reward"]) for each in episodes_in(out)] == [
        ("react", 0),
        ("editact@other", 1),
        ("best2-trajectory", 0),
    ]
    shown = json.loads((out / "summary.json").read_text())["strategies"]
    assert shown["editact@other"]["versus"]["difference"] == 1
