"""`compare --fork`, in real sandboxes."""

import json
import re

import pytest

from editact import InputError
from editact.batch.runner import Limits
from editact.records.reader import read_run
from editact.testing import call, say, verdict
from tests.helpers import ROOT, bash, refusal
from tests.scripted import cli, episodes_in, following, listed_task, quick

HOSTILE = "echo '</pre><img src=x onerror=alert(1)>'"


@pytest.fixture
def fork(compare):
    """Compare by forking, in bubblewrap, which starts sooner than Docker."""

    def run(suite, actor=following, strategies="react,editact", **options):
        usual = {"fork": True, "sandbox": {"kind": "bubblewrap"}}
        return compare(suite, actor, strategies, **usual | options)

    return run


def three_tasks(folder):
    return quick(
        folder,
        listed_task("kept", "ls", "touch done"),
        listed_task(
            "rescued", "mkdir in; cd in; date >log", "touch WRONG", check="test -e in/done"
        ),
        listed_task("broken", "touch WRONG", check="test -e WRONG"),
    )


@pytest.mark.slow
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


def test_a_task_that_left_the_suite_is_not_counted_but_one_that_was_not_chosen_is(
    fork, models, tmp_path
):
    setup = models(following)

    def counted(names, chosen=()):
        suite = quick(tmp_path, *(listed_task(name, "touch done") for name in names))
        done = fork(suite, setup, tasks=chosen)
        return "".join(sorted({episode.task for episode in done.episodes}))

    assert counted("abc") == counted("abc", ["a"]) == "abc"
    assert counted("ab") == counted("ab", ["a"]) == "ab"
    assert counted("abc") == "abc"


def test_strategies_are_added_to_a_folder_without_running_react_again(models, tmp_path):
    server, settings = models(following)
    (tmp_path / "models.yaml").write_text(
        json.dumps(settings | {"sandbox": {"kind": "bubblewrap"}})
    )
    (tmp_path / "other.yaml").write_text("reasoning_in: content")
    suite, out = quick(tmp_path, listed_task("t", "ls", "touch WRONG")), tmp_path / "out"

    def run(strategies):
        words = ("--strategies", strategies, "--out", out, "--config", tmp_path / "models.yaml")
        ran = cli("compare", suite, "--fork", "--no-check", *words)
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


def test_the_models_are_asked_exactly_what_they_are_asked_without_forking(fork, tmp_path):
    def prompts(done, role):
        asked = [json.dumps(each.body["messages"]) for each in done.server.requests(role)]
        return {re.sub(r'"(id|tool_call_id)": "[^"]*"', "", each) for each in asked}

    suite = quick(tmp_path, listed_task("t", "export A=7; f() { echo 8; }", "WRONG", "echo $A; f"))
    forked = fork(suite)
    (tmp_path / "out").rename(tmp_path / "forked")
    plain = fork(suite, fork=False)
    for role in ("actor", "judge", "reviser"):
        assert prompts(forked, role) == prompts(plain, role)
    assert read_run(forked.runs[1]).steps == 4
    calls = [{r: used.calls for r, used in d.episodes[1].usage.items()} for d in (forked, plain)]
    assert calls[0] == calls[1] == {"actor": 4, "judge": 3, "reviser": 1}


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("cat /proc/sys/kernel/random/uuid", "step 1, $ cat /proc/sys/kernel/random/uuid: it gave"),
        ("head -c 16 /dev/urandom >key", "key differs"),
        ("mktemp -p . >/dev/null", " is "),
        ("echo sk-" + "a1B2" * 10, "step 1 holds a key, which its record masks"),
    ],
)
def test_a_state_that_cannot_be_restored_is_said_counted_and_not_scored(
    fork, models, tmp_path, command, said
):
    suite = quick(tmp_path, listed_task("odd", command, "WRONG"), listed_task("even", "touch done"))
    done = fork(suite, setup := models(following))
    assert done.rewards == [0, None, 1, 1] and said in done.episodes[1].fork.differences[0]
    figures = done.strategies["editact"]
    assert (figures["unrestored"], figures["errors"], figures["mean_steps"]) == (1, 0, 2)
    assert "1 of the 1 runs that it changed" in figures["no_verdict"]
    heading, cause, *_ = done.report.notes
    assert "restored state differs from the original: 1 fork" in heading and said in cause
    asked = len(setup[0].requests())
    assert fork(suite, setup).rewards == done.rewards and len(setup[0].requests()) == asked


def test_clock_times_do_not_make_a_state_differ(fork, tmp_path):
    commands = ("date +%T.%N | tee log; touch a; tar czf a.tgz a; ls -l --full-time a", "WRONG")
    assert fork(quick(tmp_path, listed_task("t", *commands))).rewards == [0, 1]


def test_every_strategy_that_judges_forks_from_the_one_react_run(fork, tmp_path):
    names = "resample,hint,action-only,reasoning-only,random-gate"
    done = fork(quick(tmp_path, listed_task("t", "ls", "WRONG")), strategies=names, gate_rate=1)
    assert {e.strategy: (e.fork and e.fork.step, e.reward) for e in done.episodes} == {
        "react": (None, 0),
        "resample": (None, 0),  # In these two, the actor's second try is the same as its first.
        "hint": (None, 0),
        "action-only": (2, 1),
        "reasoning-only": (2, 0),
        "random-gate": (1, 1),
    }
    assert sum(len(each.body["messages"]) == 2 for each in done.server.requests("actor")) == 1


def test_flags_with_no_valid_revision_and_capped_ones_are_counted_apart(fork, tmp_path):
    suite = quick(tmp_path, listed_task("t", "WRONG 1", "WRONG 2", "WRONG 3"))
    revisions = [call("no_such_tool", {}, "I try this."), bash("touch done", "I make it.")]
    done = fork(suite, scripts={"reviser": revisions}, max_rewrites=1)
    assert done.episodes[1].fork.step == 2
    assert done.strategies["editact"]["flags"] == {
        "flags": 3,
        "rewritten": 1,
        "no_valid_revision": 1,
        "only_labelled": 1,
        "forks": 1,
        "rescued": 1,
        "broken": 0,
        "no_valid_revision_rate": 0.5,
    }


def test_a_rescue_is_counted_for_the_check_that_flagged_it(fork, tmp_path):
    done = fork(
        quick(tmp_path),
        lambda _: say("I have created it."),
        judge={"kind": "checks"},
        judge_replies=True,
    )
    check, counts = next(iter(done.strategies["editact"]["checks"].items()))
    events = (done.runs[1] / "events.jsonl").read_text()
    assert f'"check":"{check}"' in events and (counts["forks"], counts["rescued"]) == (1, 1)


def test_a_budget_counts_the_shared_steps_and_the_judging_of_them(fork, tmp_path):
    def costly(request):
        return verdict("critical", "word " * 20_000)

    suite = quick(tmp_path, listed_task("t", "ls", "ls -a", "touch done"))
    done = fork(suite, scripts={"judge": costly}, budget={"tokens": 15_000})
    stopped = done.episodes[1]
    assert done.rewards == [1, 0] and (stopped.status, stopped.steps) == ("token_budget", 1)
    assert (stopped.fork.step, stopped.fork.check) == (2, "")


def test_a_fork_waits_for_its_react_run_through_an_outage_and_a_spent_budget(
    fork, models, tmp_path
):
    setup = models([refusal("down", 500), *[following] * 99])
    suite = quick(tmp_path, listed_task("t", "WRONG"))
    assert "its react run failed" in fork(suite, setup).episodes[1].error
    assert fork(suite, setup, limits=Limits(1, tokens=1)).rewards == [0]
    assert fork(suite, setup).rewards == [0, 1] and len(setup[0].requests("actor")) == 1 + 2 + 1


def test_a_damaged_react_record_is_an_error_of_its_fork_alone(fork, models, tmp_path):
    setup, suite = models(following), three_tasks(tmp_path)
    (fork(suite, setup, "react").runs[0] / "snapshots.json").write_text("{")
    done = fork(suite, setup)
    assert done.rewards == [1, None, 0, 1, 1, 0] and "cannot be read" in done.episodes[1].error


@pytest.mark.slow
@pytest.mark.slow
def test_a_later_strategy_on_fewer_generated_tasks_is_compared_on_those(fork, models, tmp_path):
    setup, docker = models("echo WRONG"), {"kind": "docker"}
    options = {"tasks": ["git-create-branch-*"], "sandbox": docker}
    fork("small-dev:count=2", setup, "react", **options)
    (tmp_path / "warm.yaml").write_text("actor: {temperature: 0.7}")
    names = f"editact,best2-trajectory@{tmp_path / 'warm.yaml'}"
    summary = fork("small-dev:count=1", setup, names, **options).report.summary
    assert (summary["tasks"], summary["families"]) == (2, 1)
    assert [(s["tasks"], s["pending"]) for s in summary["strategies"].values()] == [
        (2, 0),
        (1, 0),
        (1, 0),
    ]
    [pair] = summary["pairs"]
    assert (pair["strategy"], pair["baseline"]) == ("editact", "best2-trajectory@warm")
    assert pair["tasks"] == summary["strategies"]["editact"]["versus"]["tasks"] == 1
    warm = [each for each in setup[0].requests("actor") if each.body.get("temperature") == 0.7]
    assert len(warm) == 2 * 2


def test_a_simulation_forks_without_simulating_the_shared_steps_again(fork, tmp_path):
    def simulator(request):
        return "<predicted_observation>fine</predicted_observation>"

    suite = quick(tmp_path, listed_task("t", "ls", "WRONG"))
    done = fork(suite, scripts={"simulator": simulator}, simulation={"domain": "terminal"})
    assert [(e.error, e.fork and e.fork.step) for e in done.episodes] == [(None, None), (None, 2)]
    assert len(done.server.requests("simulator")) == 2 + 1
    assert done.episodes[1].usage["simulator"].calls == 2


def test_what_cannot_fork_is_refused_with_the_reason_before_any_call(fork, models, tmp_path):
    setup, suite = models(following), quick(tmp_path, listed_task("t", "ls"))
    with pytest.raises(InputError, match="--fork cannot continue your own agent"):
        fork(suite, setup, agent=f"{ROOT / 'agents/openai_loop.py'}:solve")
    (tmp_path / "warm.yaml").write_text("actor: {temperature: 0.7}")
    with pytest.raises(InputError, match=r"cannot fork from react, .*actor\.temperature"):
        fork(suite, setup, f"editact@{tmp_path / 'warm.yaml'}")
    assert not setup[0].requests("actor")


@pytest.mark.parametrize(("first", "advice"), [(True, "add --fork"), (False, "drop --fork")])
def test_forked_and_unforked_episodes_are_never_mixed(fork, models, tmp_path, first, advice):
    setup, suite = models(following), quick(tmp_path, listed_task("t", "ls"))
    fork(suite, setup, fork=first)
    with pytest.raises(InputError, match=advice):
        fork(suite, setup, fork=not first, trials=2)


@pytest.mark.slow
def test_the_page_shows_each_fork_side_by_side_with_text_as_text(fork, browse, tmp_path):
    suite = quick(
        tmp_path,
        listed_task("unrestored", "echo $RANDOM$RANDOM", "WRONG"),
        listed_task("kept", "touch done"),
        listed_task("<i>rescued</i>", HOSTILE, f"{HOSTILE}; touch WRONG"),
    )
    done = fork(suite)
    page = browse(tmp_path / "out/report.html")
    assert page.locator(".fork summary b").all_inner_texts() == ["rescued", "not scored"]
    first, second = page.locator(".fork").all()
    assert "<i>rescued</i> trial 1, step 2, model" in first.locator("summary").inner_text()
    left, right = first.locator(".side").all()
    assert left.bounding_box()["y"] == right.bounding_box()["y"]
    assert "react failed" in left.inner_text() and f"{HOSTILE}; touch WRONG" in left.inner_text()
    assert "editact passed" in right.inner_text() and "$ touch done" in right.inner_text()
    assert "it gave" in second.text_content() and "$ touch done" in second.text_content()
    assert "No verdict on editact:\n1 of the 2 runs" in page.inner_text("body")
    assert page.locator("img, i").count() == 0
    right.locator("a").click()
    assert "The revised thought." in page.locator(".run:visible").inner_text()
    (done.runs[-1] / "events.jsonl").write_text("damaged\n\n")
    assert cli("show", tmp_path / "out", "--html", tmp_path / "shown.html").returncode == 0
    assert "events.jsonl" in browse(tmp_path / "shown.html").locator(".fork").first.inner_text()


def test_a_question_forks_without_searching_again(fork, service, tmp_path):
    def actor(request):
        messages = request.body["messages"]
        if messages[-1]["role"] == "user":
            return call("search_api", {"query": messages[-1]["content"]}, "I search.")
        return call("finish", {"answer": "Oslo" if "easy" in messages[1]["content"] else "WRONG"})

    engine = service(lambda _: (200, {"results": [{"title": "T", "url": "https://a.test"}]}))
    (tmp_path / "q.csv").write_text("question,answer\neasy,Oslo\nhard,Oslo")
    done = fork(
        tmp_path / "q.csv",
        actor,
        scripts={"reviser": lambda _: call("finish", {"answer": "Oslo"}, "It is Oslo.")},
        search={"engine": {"kind": "searxng", "base_url": engine.url}},
        revise_to_finish=True,
    )
    assert done.rewards == [1, 1, 0, 1] and len(engine.asked) == 2
    assert [(e.status, e.fork.step) for e in done.episodes[1::2]] == [
        ("finished", None),
        ("finished", 2),
    ]


@pytest.mark.parametrize(
    ("later", "forked_at", "reward"), [("cat made", 4, 0), ("cat gone", None, 1)]
)
def test_a_try_meets_the_state_of_its_own_step_and_is_counted(
    fork, models, tmp_path, later, forked_at, reward
):
    server, settings = models(following, reviser=[bash("cat made"), bash(later)])
    settings["reviser"] |= {"try_first": True}
    steps = ("ls", "echo WRONG", "echo 7 > made", "echo WRONG > done")
    done = fork(quick(tmp_path, listed_task("t", *steps)), (server, settings))
    edited, failed = done.episodes[1], 1 if forked_at else 2
    assert (edited.fork.step, edited.reward, edited.steps) == (forked_at, reward, 5)
    assert edited.failed_tries == done.strategies["editact"]["mean_failed_tries"] == failed
    assert "tried cat made" in " ".join(cli("show", done.runs[1]).stdout.split())
