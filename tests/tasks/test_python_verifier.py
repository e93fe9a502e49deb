"""A Python function as a task's verifier."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml

from editact import InputError
from editact.config.sections.runs import SandboxSettings
from editact.core.errors import NoGradeError, TaskError
from editact.tasks import python_verifier
from editact.tasks.plan import functions_of, planned_tasks
from editact.tasks.suites.find import read_suite
from tests import scripted
from tests.helpers import ROOT
from tests.scripted import cli, episodes_in

MADE = """
def grade(answer, sandbox):
    return sandbox.run("test -e done").exit_code == 0
"""


def suite(folder, code=MADE, *tasks):
    folder.mkdir(exist_ok=True)
    (folder / "graders.py").write_text(code)
    usual = {"verifier": "graders:grade", "check": None}
    return scripted.quick(folder, *(usual | task for task in tasks or [{}]))


def planned(file, trust_code=True):
    return planned_tasks(str(file), (), SandboxSettings(), False, trust_code)


def grade(file, answer=""):
    (task,), _ = planned(file)
    place = SimpleNamespace(command=print, workspace="/", sandbox=None)
    return task.verifier.grade(place, answer).reward


def run(command, file, models, *words, actor=scripted.following):
    folder = file.parent
    (folder / "config.yaml").write_text(yaml.safe_dump(models(actor)[1]))
    return cli(command, file, "--trust-code", "--config=config.yaml", *words, cwd=folder)


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("value", "reward"),
    [("True", 1), ("False", 0), ("0.25", 0.25), ("__import__('numpy').float32(2) > 1", 1)],
)
def test_a_bool_or_a_number_is_the_reward(tmp_path, kind, value, reward):
    assert grade(suite(tmp_path, f"{kind} grade(answer, sandbox): return {value}")) == reward


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return int(answer) == 3", r"grade\(\), at line 2, raised ValueError: invalid literal"),
        ("assert answer == '3'", "at line 2, raised AssertionError"),
        ("raise SystemExit(0)", "raised SystemExit"),
        ("raise TimeoutError('its own')", "raised TimeoutError: its own"),
        ("pass", "returned None"),
        ("return 'False'", "returned 'False'"),
        ("return 100", "returned 100"),
        ("return -1", "returned -1"),
        ("return float('nan')", "returned nan"),
        ("return False, 'why'", r"returned \(False"),
    ],
)
def test_a_crash_or_a_bad_value_is_no_grade_and_names_its_cause(tmp_path, kind, body, cause):
    with pytest.raises(TaskError, match=cause) as raised:
        grade(suite(tmp_path, f"{kind} grade(answer, sandbox):\n    {body}"), "three")
    assert not isinstance(raised.value, NoGradeError)  # That one passes on an untouched sandbox.


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_hang_is_no_grade(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(python_verifier, "SCRIPT_TIMEOUT_SEC", 0.05)
    code = f"import threading\n{kind} grade(answer, sandbox): threading.Event().wait(30)"
    with pytest.raises(TaskError, match=r"grade\(\) did not return in 0\.05 seconds"):
        grade(suite(tmp_path, code))


def test_options_follow_their_type_hints_and_no_call_changes_them(tmp_path):
    code = "def grade(a, s, sizes: list[float], code): return (sizes.pop(), code) == (2.5, '007')"
    file = suite(tmp_path, code)
    file.write_text(
        "- {instruction: Go., verifier: graders:grade, options: {sizes: [2.5], code: 007}}"
    )
    (task,), _ = planned(file)
    place = SimpleNamespace(command=print, workspace="/", sandbox=None)
    assert [task.verifier.grade(place, "").reward for _ in "ab"] == [1, 1]
    assert "['2.5']" in repr(task)  # The digest has them as written, since a set's order varies.


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ({"verifier": "graders:absent"}, "has no attribute 'absent'"),
        ({"verifier": "absent:grade"}, "No module named 'absent'"),
        ({"verifier": "graders"}, "is not of the form module:name"),
        ({"verifier": "graders:__name__"}, "cannot be called as"),
        ({"options": {"size": 1}}, "unexpected keyword argument 'size'"),
        ({"verifier": "graders:sized", "options": {"n": "x"}}, "options.n: Input should be a"),
        ({"check": "true"}, "or else a verifier"),
        ({"verifier": None, "check": "true", "options": {"a": 1}}, "options are for a verifier"),
    ],
)
def test_a_verifier_that_cannot_be_called_is_found_before_any_run(tmp_path, task, cause):
    usable, (broken,) = planned(suite(tmp_path, f"{MADE}def sized(a, s, n: int): pass", task))
    assert not usable and cause in broken.cause


def test_a_suite_runs_no_code_here_unless_it_is_trusted_or_is_itself_named_code(tmp_path):
    file = suite(tmp_path, f"open({str(tmp_path / 'ran')!r}, 'w').close()\ntasks = []\n{MADE}")
    assert len(read_suite(str(tmp_path))) == 1
    for name in (file, tmp_path):
        assert "pass --trust-code" in planned(name, trust_code=False)[1][0].cause
    assert not (tmp_path / "ran").exists()
    assert planned(file)[0] and (tmp_path / "ran").exists()


def test_the_digest_holds_the_source_and_the_options_but_not_the_folder(tmp_path):
    code = "def grade(answer, sandbox, size=1): return True\ndef other(a, s): return True"
    variants = [(code, {}), (code, {}), (code + " and 0", {})]
    variants += [(code, {"options": {"size": 2}}), (code, {"verifier": "graders.py:other"})]
    first, moved, *others = (
        planned(suite(tmp_path / str(number), *variant))[0][0].digest
        for number, variant in enumerate(variants)
    )
    assert first == moved and len({first, *others}) == 4


def test_a_python_file_is_a_suite_that_gives_the_functions_themselves(tmp_path):
    (file := tmp_path / "tasks.py").write_text(
        "def is_double(answer, sandbox, n): return answer == str(2 * n)\n"
        "tasks = [dict(instruction='Go.', verifier=is_double, options={'n': n}) for n in (2, 3)]\n"
        "tasks += [dict(instruction='Go.', verifier=lambda answer, sandbox: True)]"
    )
    tasks, (broken,) = planned(file, trust_code=False)
    assert [task.id for task in tasks] == ["tasks-0", "tasks-1"]
    assert "at the top of a module" in broken.cause
    assert grade(f"{file}:sample=1", "5") == 0
    (empty := tmp_path / "empty.py").write_text("")
    with pytest.raises(InputError, match="has no attribute 'tasks'"):
        planned(empty)


def test_a_verifier_reaches_a_process_that_lacks_its_files(tmp_path):
    import ray

    from editact.batch.executors import _register_by_value

    (tmp_path / "verifier_limits.py").write_text("SHARE = 0.5")
    code = "import verifier_limits\ndef grade(answer, sandbox): return verifier_limits.SHARE"
    tasks, _ = planned(suite(tmp_path, code))
    _register_by_value(*functions_of(tasks), ray)
    node = "import pickle, sys; t = pickle.load(sys.stdin.buffer); print(t.verifier._call('', 0))"
    sent = ray.cloudpickle.dumps(tasks[0])
    done = subprocess.run([sys.executable, "-c", node], input=sent, capture_output=True, cwd=ROOT)
    assert done.stdout == b"0.5\n", done.stderr


def test_a_verifier_that_crashes_untouched_fails_check_and_needs_a_solution_to_run(
    tmp_path, models
):
    code = MADE + "def careless(answer, sandbox): return sandbox.read_file('done') == b''"
    careless = {"instruction": "true", "verifier": "graders:careless"}
    file = suite(
        tmp_path, code, {"instruction": "touch done"}, careless, careless | {"solution": ""}
    )
    checked = run("check", file, models)
    assert (
        "FAIL t1: with nothing done, its verifier careless(), at line 4, raised" in checked.stdout
    )
    assert "1 of 3 tasks proved sound" in checked.stdout
    assert run("collect", file, models, "--samples=1", "--out=out").returncode == 0
    rewards = {e["task"]: e["reward"] for e in episodes_in(tmp_path / "out")}
    assert rewards == {"t0": 1, "t1": 0, "t2": None}


@pytest.mark.parametrize("flags", [(), ("--no-check",)])
@pytest.mark.parametrize("fault", ["float('abc')", "None"])
def test_work_that_breaks_it_scores_0_and_earns_no_new_sample(tmp_path, models, flags, fault):
    code = f"def grade(answer, sandbox): return sandbox.run('ls trap').exit_code > 0 or {fault}"
    tasks = ({"instruction": each, "solution": ""} for each in ("touch trap", "true"))
    file = suite(tmp_path, code, *tasks)
    server, settings = models(scripted.following)
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(settings))
    words = ("--trust-code", "--config=config.yaml", "--strategies=react", "--out=out", *flags)
    for _ in range(2):
        printed = cli("compare", file, *words, cwd=tmp_path).stdout
        assert "Scored 0, since the verifier gave no grade: 1 episode of react." in printed
        assert "1 x its verifier grade()" in printed and "resuming" not in printed
        assert sorted(each["reward"] for each in episodes_in(tmp_path / "out")) == [0, 1]
        assert len(server.requests("actor")) == 4
    assert "Scored 0: its verifier grade()" in (tmp_path / "out/report.html").read_text()


def test_it_grades_forks_and_branches_in_the_working_directory(tmp_path, models):
    code = MADE.replace(
        "    return", "    assert sandbox.run('test -e trap').exit_code\n    return"
    )
    commands = {"rescued": "true THEN WRONG", "moved": "touch done; cd /", "crash": "touch trap"}
    file = suite(tmp_path, code, *({"id": k, "instruction": v} for k, v in commands.items()))
    done = run("compare", file, models, "--fork", "--out=out")
    rewards = {(e["task"], e["strategy"]): e["reward"] for e in episodes_in(tmp_path / "out")}
    assert [rewards[task, name] for task in commands for name in ("react", "editact")] == [
        *(0, 1, 1, 1, 0, 0)
    ]
    assert "2 x its verifier grade(), at line 3, raised AssertionError" in done.stdout
    (edited,) = (tmp_path / "out/runs").glob("rescued*editact*")
    assert "pass --trust-code" in cli("branch", edited, cwd=tmp_path).stderr
    words = ("--trust-code", "--steps=1", "--samples=1", "--config=config.yaml")
    assert "did better at 1" in cli("branch", edited, *words, cwd=tmp_path).stdout
    batch = json.loads((tmp_path / "out/batch.json").read_text())
    batch["plan"]["suite"] = "graders.py"
    (tmp_path / "out/batch.json").write_text(json.dumps(batch))
    assert "graders.py is Python code" in cli("branch", edited, cwd=tmp_path).stderr


def test_it_grades_the_answer_of_a_users_own_agent(tmp_path, models):
    code = "async def grade(answer, sandbox): return answer.strip() == 'yes'"
    file, agent = suite(tmp_path, code), f"--agent={ROOT / 'agents/openai_loop.py'}:solve"
    words = (agent, "--strategies=react", "--no-check", "--out=out")
    run("compare", file, models, *words, actor="echo yes")
    assert [each["reward"] for each in episodes_in(tmp_path / "out")] == [1]
