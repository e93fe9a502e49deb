import pytest

from editact import Editor, InputError, Verdict
from editact.core.progress import warn_once
from editact.testing import call, verdict
from tests.helpers import TASK, TOOLS, bash, first_token, prompt_of, refusal


@pytest.fixture
def judging(world):
    """Return a function that reviews a step, and the judge's server."""
    warn_once.cache_clear()

    def make(script, profile=None, **judge):
        editor, server = world(script, judge_with=judge, mode="observe", profile=profile)
        return lambda turn=None: editor.review(TASK, turn or bash("ls"), TOOLS), server

    return make


@pytest.mark.parametrize(("threshold", "label"), [(0.5, "noisy"), (0.7, "exploratory")])
def test_fast_reads_one_token_against_the_threshold(judging, threshold, label):
    reply = first_token(**{"no": 0.3, " Noisy": 0.24, "expl": 0.27, "critical": 0.09, "The": 0.1})
    review, server = judging([reply], kind="fast", threshold=threshold, max_tokens=500)
    (given,), (request,) = review().verdicts, server.requests()
    assert (given.label, given.probabilities["noisy"]) == (label, pytest.approx(0.6, abs=0.001))
    assert (request.body["max_tokens"], request.body["logprobs"]) == (1, True)


def test_fast_shares_its_whole_prefix_with_the_llm_judge(judging):
    prompts = []
    for kind, reply in (("fast", first_token(crit=1)), ("llm", verdict("critical"))):
        review, server = judging([reply], kind=kind)
        review(bash("ls", call_id="c"))
        prompts.append(prompt_of(server.requests()[0]))
    assert prompts[0] == prompts[1].replace("turn</your_role>", "turn, in one word</your_role>")


@pytest.mark.parametrize("refusals", [[], [refusal("logprobs are not supported")]])
def test_with_no_logprobs_fast_takes_the_word_and_invents_no_odds(judging, refusals, caplog):
    review, _ = judging([*refusals, "no", verdict("critical")], kind="fast")
    verdicts = [review().verdicts[0] for _ in range(2)]
    assert [(v.label, v.probabilities) for v in verdicts] == [("noisy", None), ("critical", None)]
    assert caplog.text.count("no logprobs") == 1


def test_for_a_model_that_thinks_first_the_llm_judge_stands_in(judging, caplog):
    def thinker(request):
        return first_token(**{"<think>": 1}) if "logprobs" in request.body else verdict("noisy")

    review, server = judging(thinker, kind="fast")
    assert [review().label for _ in range(5)] == ["noisy"] * 5
    assert len(server.requests()) == 3 + 5 and caplog.text.count("stands in") == 1


@pytest.mark.parametrize("reply", [first_token(The=0.8, no=0.2), first_token(No=1), "No"])
def test_a_reply_about_something_else_is_never_noisy(judging, reply):
    review, _ = judging([reply, verdict("critical")], kind="fast")
    assert review().label == "critical"


def test_a_small_models_bias_is_divided_out_of_its_verdict(judging):
    usual = first_token(no=0.8, expl=0.1, Critical=0.1)
    leaning = [
        first_token(no=0.6, expl=0.3, critical=0.1),
        first_token(no=0.96, expl=0.02, crit=0.02),
    ]
    review, server = judging([usual] * 6 + leaning, "compact")
    mild, strong = (review().verdicts[0] for _ in range(2))
    assert (mild.label, strong.label) == ("exploratory", "noisy")
    assert mild.probabilities["exploratory"] == pytest.approx(3 / (3 + 1 + 0.75), abs=0.01)
    assert {request.body["max_tokens"] for request in server.requests()} == {1}


def test_with_no_logprobs_a_small_models_first_token_is_its_verdict(judging):
    review, _ = judging(["critical", "expl", "no"] * 2 + ["no", "Sure"], "compact")
    assert [review().label for _ in range(2)] == ["noisy", None]


def test_a_cascade_asks_only_until_a_stage_is_sure(judging):
    script = [
        first_token(crit=0.95, no=0.05),
        first_token(no=0.8, crit=0.2),
        verdict("exploratory"),
    ]
    review, server = judging(script, kind="cascade", stages="rules, fast, llm")
    verdicts = [review(turn).verdicts[0] for turn in (call("made_up", {}), None, None)]
    assert [(v.stage, v.label) for v in verdicts] == [
        ("rules", "noisy"),
        ("fast", "critical"),
        ("llm", "exploratory"),
    ]
    assert len(server.requests()) == 3


def test_with_no_logprobs_fast_settles_nothing_in_a_cascade(judging):
    review, _ = judging(["no", verdict("critical")], kind="cascade", stages=["fast", "llm"])
    assert review().label == "critical"


class Broken:
    def judge(self, step, call):
        raise RuntimeError("out of order")


class Sure:
    def judge(self, step, call):
        return Verdict(label="critical")


def test_a_cascade_passes_over_a_stage_that_fails_and_says_so(judging, caplog):
    review, server = judging(
        [], kind="cascade", stages=[f"{__name__}:{n}" for n in ("Broken", "Sure")]
    )
    assert review().label == "critical" and "out of order" in caplog.text
    assert not server.requests()


@pytest.mark.parametrize(
    ("judge", "error"),
    [
        ({"kind": "rule"}, "did you mean 'rules'"),
        ({"kind": "learned"}, "needs judge.path"),
        ({"kind": "learned", "path": "nowhere"}, "nowhere: No such file"),
        ({"kind": "cascade", "stages": ["llm"]}, "two or more"),
        ({"kind": "cascade", "stages": ["rules", "cascade"]}, "unknown judge.stages"),
        ({"kind": "fast", "model": "AEWM"}, "not aewm"),
    ],
)
def test_a_judge_that_cannot_work_is_refused_at_once(judge, error, dead_url):
    with pytest.raises(InputError, match=error):
        Editor("m", base_url=dead_url, judge=judge)
