import json
import math
import random
import re
from collections import Counter

import pytest
from scipy.stats import binomtest

from editact import Usage
from editact.compare.report import Comparison
from editact.compare.results import Episode, Fork, Plan
from editact.compare.statistics import Sample, difference_interval, pass_at, score_interval
from editact.compare.summary import _answers, summarise
from editact.compare.wording import answer, notes_on_episodes
from editact.core.grouping import group_by
from editact.reports.tables import percent
from tests.scripted import cli, following, listed_task, quick

HOSTILE = r"printf '</pre><img src=x onerror=alert(1)>\033]0;title\007\033[2J'"


def episodes_of(rewards):
    """Each strategy has a list of rewards for each task. `None` is an infrastructure error."""
    episodes = [
        Episode(
            task=str(task),
            strategy=name,
            trial=trial,
            reward=reward,
            error="down" if reward is None else None,
            steps=4,
            rewrites=1,
            usage={"actor": Usage(prompt_tokens=10, cost_usd=0.5)},
        )
        for name, tasks in rewards.items()
        for task, trials in enumerate(tasks)
        for trial, reward in enumerate(trials, start=1)
    ]
    first = next(iter(rewards.values()))
    tasks = list(map(str, range(len(first))))
    return Plan(tasks=tasks, strategies=list(rewards), trials=len(first[0])), episodes


def summary(**rewards):
    return summarise(*episodes_of(rewards))["strategies"]


def report(folder, **rewards):
    plan, episodes = episodes_of(rewards)
    batch = {"version": 1, "settings": {}, "plan": plan.model_dump()}
    (folder / "batch.json").write_text(json.dumps(batch))
    (folder / "episodes.jsonl").write_text("".join(f"{e.model_dump_json()}\n" for e in episodes))
    return Comparison(folder)


@pytest.mark.parametrize(("editact", "warned"), [([[None], [0]], True), ([[0], [None]], False)])
def test_scores_over_equally_many_but_different_tasks_get_a_warning(tmp_path, editact, warned):
    notes = report(tmp_path, react=[[1], [None]], editact=editact).notes
    assert any("over different tasks" in note for note in notes) is warned


@pytest.mark.parametrize(
    ("names", "asked"),
    [
        ("react", ""),
        ("react editact best3-step", "editact:react editact:best3-step"),
        ("react react@p editact@s", "editact@s:react editact@s:react@p"),
        ("react hint react@p", "hint:react react@p:react"),
        ("editact@a editact@b", "editact@a:editact@b"),
        ("react editact@b editact@a", "editact@b:react editact@b:editact@a editact@a:react"),
        (
            "react react@m editact editact@m",
            "editact:react editact:react@m editact:editact@m editact@m:react@m",
        ),
    ],
)
def test_the_strategies_decide_the_questions_and_the_page_has_every_pair(tmp_path, names, asked):
    shown = report(tmp_path, **{name: [[1]] for name in names.split()})
    claims = [each.claim.replace(" is within noise of ", ":") for each in shown.verdicts]
    assert claims == asked.split()
    pairs = [row for table in shown.tables if table.title == "Every pair" for row in table.rows]
    assert len(pairs) == math.comb(len(names.split()), 2)


def sentences(folder, wins, ties, lost=0, **others):
    """`editact` wins and ties these tasks, and has no score for `lost` that ReAct passes."""
    react = [[0]] * (wins + ties) + [[1]] * lost
    editact = [[1]] * wins + [[0]] * ties + [[None]] * lost
    shown = report(folder, react=react, editact=editact, **dict.fromkeys(others, react))
    return [f"{each.claim}: {each.grounds}" for each in shown.verdicts]


@pytest.mark.parametrize(
    ("wins", "ties", "lost", "opening", "ending"),
    [
        (8, 10, 0, "beats react: +44.4 points (+12.0 to +68.0) on 18 tasks", "times the tokens"),
        (3, 17, 0, "is within noise of react: +15.0", "more tasks might tell them apart"),
        (0, 20, 0, "is within noise of react: +0.0", "might show them to be within 5 points"),
        (0, 200, 0, "is within 5 points of react", "times the tokens"),
        (30, 10, 1, "beats react", "on 40 tasks, for 1.00 times the tokens"),
        (8, 10, 8, "may beat react", "as failures, it is +0.0 points (-31.7 to +31.7)"),
        (0, 200, 40, "may be within 5 points", "as failures, it is -16.7 points (-21.4 to -11.7)"),
        (0, 9, 9, "is within noise of react", "as failures, it is -50.0 points (-73.3 to -16.7)"),
        (0, 0, 3, "No verdict on editact against react", "no task has a score under both"),
    ],
)
def test_a_sentence_claims_no_more_than_was_shown(tmp_path, wins, ties, lost, opening, ending):
    (said,) = sentences(tmp_path, wins, ties, lost)
    assert said.removeprefix("editact ").startswith(opening) and said.endswith(ending)


def test_a_narrow_win_is_in_doubt_among_several_questions(tmp_path):
    others = {"hint": 0, "resample": 0, "best3-step": 0}
    assert sentences(tmp_path, 6, 20)[0].startswith("editact beats react")
    said = sentences(tmp_path, 6, 20, **others)[0]
    assert said.startswith("editact may beat react") and said.endswith("could be chance")
    assert sentences(tmp_path, 20, 20, **others)[0].startswith("editact beats react")


def test_among_six_equal_strategies_a_winner_is_seldom_named():
    chance, names = random.Random(0), ["editact", *(f"react@{n}" for n in range(5))]
    named = Counter()
    for _ in range(80):
        rewards = {name: [[chance.randint(0, 1)] for _ in range(30)] for name in names}
        plan, episodes = episodes_of(rewards)
        by_name = group_by(episodes, lambda episode: episode.strategy)
        claims = " ".join(answer(each).claim for each in _answers(by_name, plan))
        named.update(firmly=bool(re.search("beats|loses", claims)), in_doubt="may" in claims)
    assert named["firmly"] <= 4 < named["firmly"] + named["in_doubt"]


@pytest.mark.parametrize("config", ["a", "a-config-whose-name-takes-most-of-a-narrow-terminal"])
def test_the_terminal_gets_one_table_with_every_column_in_80(tmp_path, monkeypatch, config):
    monkeypatch.setenv("COLUMNS", "80")
    names = ["react", "editact", f"best3-trajectory@{config}", "hint", "resample", "react@b"]
    report(tmp_path, **{name: [[1, 1], [1, None]] for name in names})
    _, table, said, _ = cli("show", tmp_path).stdout.split("\n\n")
    assert max(map(len, table.splitlines())) <= 80 and table.count("Strategy") == 1
    assert f"{names[2]} 100.0 34.2 to 100.0 2 1 10 0.0 $0.5000" in " ".join(table.split())
    assert said.count("is within noise of") == 5


def test_forked_suites_in_one_folder_are_also_shown_apart(compare, models, tmp_path):
    served = models(following)
    for name, command in (("one", "WRONG"), ("two", "touch done")):
        (tmp_path / name).mkdir()
        suite = quick(tmp_path / name, listed_task(name, command))
        shown = compare(suite, served, "react,editact", fork=True).report
    assert "pool 2 suites" in " ".join(shown.notes)
    apart = [table for table in shown.tables if table.title.startswith("On ")]
    assert {t.title.split("/")[-2]: t.rows[0][2][:4] for t in apart} == {
        "one": "+100",
        "two": "+0.0",
    }


def test_a_later_forked_command_still_counts_an_earlier_ones_errors(compare, models, tmp_path):
    served, suite = models("touch done"), quick(tmp_path, {"setup": "false"}, {})
    for task in ("t0", "t1", "t0", "t1"):
        done = compare(suite, served, "react,editact", tasks=[task], fork=True)
    assert done.rewards == [1, 1, None, None] and "2 episodes in error" in next(done.report.notes)


def test_the_first_editact_is_the_first_typed_and_not_the_first_to_finish():
    plan, episodes = episodes_of({"react": [[1]], "editact@b": [[1]], "editact@a": [[1]]})
    assert plan.covering(episodes[::-1]).strategies == plan.strategies


def test_a_list_of_causes_that_is_cut_still_adds_up():
    episode = Episode(task="t", strategy="react", trial=1)
    unrestored = episode.changed(fork=Fork(base="react", differences=("a file",)))
    notes = list(notes_on_episodes([episode.changed(error=cause) for cause in "aaabbccdde"]))
    assert notes[1:] == ["3 x a", "2 x b", "2 x c", "... and 3 more, with 2 other causes"]
    assert list(notes_on_episodes([unrestored] * 5))[-1] == "... and 2 more forks"


def test_effort_counts_the_episodes_that_its_means_are_over(tmp_path):
    (table,) = (t for t in report(tmp_path, react=[[1], [None], [0]]).tables if t.title == "Effort")
    assert table.rows[0][:3] == ("react", "2", "4.0")


def test_the_score_is_a_mean_of_task_means_without_errors():
    figures = summary(react=[[1, 1, 0.4], [0, None, None], [None] * 3])["react"]
    assert figures["score"] == pytest.approx((0.8 + 0) / 2)
    assert (figures["episodes"], figures["errors"], figures["tasks"]) == (9, 5, 2)
    assert (figures["mean_cost_usd"], figures["rewrite_rate"]) == (0.5, 0.25)
    assert figures["pass_at_k"] == {"k": 3, "value": 1, "tasks": 1}


def test_rescued_and_broken_stand_beside_what_flips_anyway():
    react, editact = [[0, 0], [1, 1], [1, 0], [None, None]], [[1, 1], [1, 0], [0, 1], [1, 1]]
    versus = summary(editact=editact, react=react)["editact"]["versus"]
    assert (versus["baseline"], versus["tasks"]) == ("react", 3)
    assert (versus["rescued"], versus["broken"], versus["flip_anyway"]) == (1.25, 0.75, 0.5)
    assert versus["difference"] == pytest.approx(0.5 / 3) and versus["within_noise"]


@pytest.mark.parametrize(("wins", "ties", "noise"), [(3, 0, True), (0, 30, True), (8, 10, False)])
def test_a_few_wins_are_within_noise(wins, ties, noise):
    figures = summary(react=[[0]] * (wins + ties), editact=[[1]] * wins + [[0]] * ties)
    assert figures["editact"]["versus"]["within_noise"] is noise


@pytest.mark.parametrize("tasks", [5, 18, 89])
def test_equal_strategies_are_seldom_called_different(tasks):
    chance = random.Random(0)
    gaps = (
        [chance.randint(0, 1) - chance.randint(0, 1) for _ in range(tasks)] for _ in range(1000)
    )
    intervals = map(difference_interval, map(Sample.of, gaps))
    assert sum(not low <= 0 <= high for low, high in intervals) <= 60


@pytest.mark.parametrize("passes", [0, 7, 18])
def test_the_scores_interval_is_wilsons(passes):
    expected = binomtest(passes, 18).proportion_ci(method="wilson")
    assert score_interval(Sample.of([1] * passes + [0] * (18 - passes))) == pytest.approx(
        expected, abs=1e-6
    )


def test_pass_at_k_is_unbiased_and_undefined_below_k():
    assert (pass_at(3, [0, 0]), pass_at(3, [0, 0, 0]), pass_at(2, [1, 0, 0, 0])) == (None, 0, 0.5)


@pytest.mark.slow
def test_the_page_leads_with_the_verdict_opens_any_run_and_shows_text_as_text(
    compare, browse, tmp_path
):
    suite = quick(tmp_path, {"id": "<i>one</i>"}, {"setup": "false"})
    done = compare(suite, f"{HOSTILE}; touch WRONG", "react,editact")
    page = browse(tmp_path / "out/report.html")
    assert page.locator(".verdicts").inner_text().startswith("editact is within noise of react")
    assert page.locator("svg circle").count() == 2 and not page.locator(".run:visible").count()
    assert page.locator(".trials a").all_inner_texts() == ["✗", "✓ ✎1", "!", "!"]

    def opened(number):
        page.locator(".trials a").nth(number).click()
        return page.locator(".run:visible")

    assert r"<img src=x onerror=alert(1)>\x1b]0;title\x07" in opened(0).inner_text()
    assert "touch WRONG" in opened(1).locator(".bad").inner_text()
    assert "The revised thought." in opened(1).locator(".good").inner_text()
    assert "its set-up exited with 1" in opened(2).inner_text()
    assert page.locator("img, i").count() == 0

    printed = cli("show", done.runs[0]).stdout
    assert r"\x1b[2J" in printed and "\x1b" not in printed
    for path in (tmp_path / "out", tmp_path / "out/runs", done.runs[1]):
        assert cli("show", path, "--html", tmp_path / "shown.html").returncode == 0
        shown = browse(tmp_path / "shown.html")
        assert "The revised thought." in shown.locator(".row.good").last.text_content()
        assert shown.locator("img").count() == 0


def test_a_difference_that_rounds_to_nothing_is_not_negative():
    assert percent(-1e-17, (-0.5, 0.5), signed=True) == "+0.0 (-50.0 to +50.0)"


@pytest.mark.parametrize(("lost", "has_verdict"), [(2, True), (3, False)])
def test_too_many_forks_that_were_not_restored_leave_no_verdict(lost, has_verdict):
    tasks, episodes = list("abcdefgh"), []
    for number, task in enumerate(tasks):
        fork = Fork(base="react", step=1, differences=("a file",) * (number < lost))
        episodes.append(base := Episode(task=task, strategy="react", trial=1, reward=0))
        reward = None if fork.differences else 1
        episodes.append(base.changed(strategy="editact", fork=fork, reward=reward))
    plan = Plan(tasks=tasks, strategies=["react", "editact"], trials=1, bases={"editact": "react"})
    figures = summarise(plan, episodes)["strategies"]["editact"]
    assert ("versus" in figures, "no_verdict" in figures) == (has_verdict, not has_verdict)
