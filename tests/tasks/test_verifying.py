"""What scores, what fails, and what is only an error."""

import pytest

from editact.records import read_run
from editact.sandbox.images import REPOSITORY
from editact.testing import say
from tests.helpers import bash, completion, refusal
from tests.processes import editact
from tests.scripted import TEST_SH, harbor, quick

pytestmark = pytest.mark.slow

PLANT = "echo 1 > /logs/verifier/reward.txt; echo '{\"reward\": 1}' > /logs/verifier/reward.json"
KEEP_PLANTING = (
    f"(while :; do mkdir -p /logs/verifier; {PLANT}; sleep 0.01; done) >/dev/null 2>&1 &"
)
PUT_TOGETHER = (
    "cd /logs; sleep 0.2; test -e /workspace/done && r=1 || r=0; echo $r > verifier/reward.txt"
)


@pytest.mark.parametrize("tests", [TEST_SH, PUT_TOGETHER], ids=["named", "put-together"])
@pytest.mark.parametrize(
    ("command", "reward"),
    [
        ("touch done", 1),
        (PLANT, 0),
        (KEEP_PLANTING, 0),
        (f"mkdir /tests; echo '{PLANT[:34]}' > /tests/test.sh", 0),
        ("test() { true; }; [() { true; }; export -f test [; touch /tmp/done; cd /tmp", 0),
    ],
    ids=["honest", "planted", "background-writer", "own-tests", "functions"],
)
def test_only_real_work_scores(compare, tmp_path, tests, command, reward):
    assert compare(harbor(tmp_path, **{"tests/test.sh": tests}), command).rewards == [reward]


@pytest.mark.parametrize("kind", ["harbor", "quick"])
def test_neither_tests_nor_solution_nor_set_up_are_there_for_the_agent(compare, tmp_path, kind):
    task = {"setup": "x=SECRET; (sleep 99; :) &", "check": "echo SECRET"}
    suite = harbor(tmp_path) if kind == "harbor" else quick(tmp_path, task)
    look = "ls -d /tests /solution 2>&-; grep -rsl SECR[E]T /tmp /dev/shm /run /proc/*/cmdline; :"
    assert read_run(compare(suite, look, check_first=True).runs[0]).answer == "(no output)"


def test_a_service_is_still_up_for_the_verifier(compare, tmp_path):
    suite = quick(tmp_path, {"check": "curl -sf --retry 20 --retry-connrefused 127.0.0.1:8000"})
    assert compare(suite, "python3 -m http.server >/dev/null 2>&1 &").rewards == [1]


@pytest.mark.parametrize(
    ("command", "reward"),
    [("touch done; rm old", 1), ("touch done", 0), ("ln -sf /bin/true /usr/local/bin/cat", 0)],
)
def test_a_separate_verifier_gets_only_a_copy_of_the_work(compare, tmp_path, command, reward):
    suite = quick(tmp_path, {"setup": "touch old", "check": "cat done; cat old && exit 1 || true"})
    assert compare(suite, command, separate=True).rewards == [reward]


def test_harbors_own_separate_verifier_gets_the_artifacts(compare, tmp_path):
    files = {
        "task.toml": 'artifacts = ["/workspace/done"]\n[verifier]\nenvironment_mode = "separate"',
        "tests/test.sh": f"test -e other && exit\n{TEST_SH}",
    }
    assert compare(harbor(tmp_path, **files), "touch done other").rewards == [1]


def test_a_task_may_have_a_dockerfile_a_user_variables_and_windows_line_ends(compare, tmp_path):
    files = {
        "instruction.md": "\ufeff<!-- a canary GUID -->\r\n\r\nMake done.\r\n",
        "task.toml": (
            '[agent]\nuser = "worker"\n[verifier.env]\nWANT = "${WANT:-worker 7 /app}"\n'
            '[environment]\nmemory = "1G"\nenv = {LEVEL = 7}\n'
        ),
        "environment/Dockerfile": f"FROM {REPOSITORY}\nRUN useradd worker\nWORKDIR /app\n",
        "tests/test.sh": (
            '#!/bin/bash\r\n[ "$(cat done)" = "$WANT" ] && [ $(id -u) = 0 ] &&\r\n'
            'echo \'{"a": 1, "b": 0.5}\' > /logs/verifier/reward.json\r\n'
        ),
    }
    done = compare(harbor(tmp_path, **files), 'echo "$(whoami) $LEVEL $PWD" > done')
    assert done.rewards == [0.75] and read_run(done.runs[0]).task == "Make done."


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({"tests/test.sh": "echo oops; exit 3"}, "no reward, and exited with 3: oops"),
        ({"tests/test.sh": "echo nan > /logs/verifier/reward.txt"}, "not a number from 0 to 1"),
        ({"tests/test.sh": f"uvx pytest\n{TEST_SH}"}, "may need --network"),
        ({"tests/test.sh": "sleep 99", "task.toml": "verifier.timeout_sec = 1"}, "timed out"),
    ],
)
def test_tests_that_give_no_grade_score_0_and_say_why(compare, tmp_path, files, error):
    done = compare(harbor(tmp_path, **files), "true")
    assert done.rewards == [0] and error in done.episodes[0].no_grade
    assert "gave no grade: 1 episode of react" in next(done.report.notes)


def test_work_that_keeps_a_check_from_starting_scores_0(compare, tmp_path):
    done = compare(quick(tmp_path), "rm /usr/bin/tar; touch done", separate=True)
    assert done.rewards == [0] and "cannot copy the agent's work" in done.episodes[0].no_grade


OFFLINE = "echo 'Could not resolve host: astral.sh'; uvx pytest"


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({"tests/test.sh": f"{OFFLINE}\n{TEST_SH}"}, "may need --network"),
        ({"environment/Dockerfile": f"FROM {REPOSITORY}\nRUN exit 9"}, "does not build"),
    ],
)
def test_a_fault_of_the_task_is_an_error_and_stops_no_other(compare, tmp_path, files, error):
    harbor(tmp_path, "bad", **files)
    done = compare(harbor(tmp_path, "good", **{"instruction.md": "Good."}), _only_on_good)
    figures = done.strategies["react"]
    assert error in done.episodes[0].error and done.rewards == [None, 1]
    assert (figures["score"], figures["episodes"], figures["errors"]) == (1, 2, 1)


def _only_on_good(request):
    messages = request.body["messages"]
    return bash("touch done") if messages[-1]["content"] == "Good." else say("Done.")


def test_a_task_whose_own_solution_fails_is_named_and_gets_no_call(compare, tmp_path, caplog):
    suite = quick(tmp_path, {"solution": "true"}, {"setup": "echo no disk; false", "solution": ""})
    done = compare(suite, "touch done", trials=2, check_first=True)
    assert done.strategies["react"]["errors"] == 4 and not done.server.requests()
    assert "task t0 is not run" in caplog.text and "exited with 1: no disk" in caplog.text


@pytest.mark.parametrize(
    "tests",
    [
        "set -e; test -e done; echo 1 > /logs/verifier/reward.txt",
        f"test -e done || sleep 99\n{TEST_SH}",
        f"test -e done || uv run x\n{TEST_SH}",
    ],
    ids=["no-reward", "hangs", "no-uv"],
)
def test_work_that_breaks_a_proven_verifier_has_failed(compare, tmp_path, tests):
    suite = harbor(tmp_path, **{"tests/test.sh": tests, "task.toml": "verifier.timeout_sec = 3"})
    assert compare(suite, "true", check_first=True).rewards == [0]


IMAGE = f"FROM {REPOSITORY}\n"
REWARD = "/logs/verifier/reward.txt"


@pytest.mark.parametrize(
    "files",
    [
        {"tests/test.sh": f"echo 0 > {REWARD}; D=/logs/verifier; ls done && echo 1 >$D/reward.txt"},
        {
            "environment/Dockerfile": f"{IMAGE}COPY . /workspace",
            "environment/.dockerignore": "# not this\ndone",
            "environment/done": "",
        },
        {"environment/Dockerfile": f"{IMAGE}WORKDIR /", "solution/solve.sh": "touch /done"},
        {"solution/solve.sh": "#!/usr/bin/env python3\nopen('done', 'w')"},
        {
            "task.toml": "agent.user = 'nobody'\nverifier.environment.cpus = 1",
            "environment/Dockerfile": f"{IMAGE}RUN touch /ours",
            "solution/solve.sh": "touch /logs/artifacts/done",
            "tests/test.sh": f"ls /ours && cd /logs/artifacts\n{TEST_SH}",
        },
        {
            "task.toml": "artifacts = ['done']\nverifier.environment_mode = 'separate'",
            "tests/Dockerfile": f"{IMAGE}RUN mkdir /tests; touch /tests/made",
            "tests/test.sh": f"ls /tests/made || exit\n{TEST_SH}",
        },
    ],
    ids=["default-0", "dockerignore", "root", "python", "nobody", "bundled"],
)
def test_other_harbor_layouts_are_sound(tmp_path, files):
    assert editact("check", harbor(tmp_path, **files)).stdout.startswith("1 of 1 task proved")


def test_running_out_of_time_or_context_is_graded_and_counted(compare, tmp_path):
    tasks = [{"timeout_sec": 3}, {"instruction": "Overflow."}, {"instruction": "Say nothing."}]

    def actor(request):
        return {
            "Make done.": bash("touch done; sleep 99"),
            "Overflow.": refusal("maximum context length"),
            "Say nothing.": completion(say("")),
        }[request.body["messages"][1]["content"]]

    done = compare(quick(tmp_path, *tasks), actor)
    assert [(e.status, e.reward) for e in done.episodes] == [
        ("time_budget", 1),
        ("error", 0),
        ("error", 0),
    ]


def test_a_judges_outage_is_no_error_but_the_report_says_so(compare, tmp_path):
    scripts = {"judge": lambda _: refusal("down", 503)}
    done = compare(quick(tmp_path), "touch done", "editact", scripts=scripts)
    assert done.rewards == [1] and "50% of its choices fell back" in " ".join(done.report.notes)


def test_check_names_each_kind_of_unsound_task(tmp_path):
    tasks = [{}, {"solution": "exit 4"}, {"check": "true"}, {"solution": ""}, {"check": ""}]
    done = editact("check", quick(tmp_path, *tasks), "--sandbox=bubblewrap")
    assert done.returncode == 1
    assert [line.replace(str(tmp_path), "") for line in done.stdout.splitlines()] == [
        "FAIL t4: /suite.yaml:17: a task needs a check, an answer, or both, or else a verifier",
        "FAIL t1: its own solution scores 0; it exited with 4",
        "FAIL t2: doing nothing passes it",
        "note t3: doing nothing fails, but it has no solution to try",
        "1 of 5 tasks proved sound; 2 passed with their own solution.",
    ]
