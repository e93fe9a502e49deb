"""SWE-bench's and SWE-bench Pro's formats, on a small repository in a real image."""

import json
import shlex
import subprocess
import sys

import docker
import pytest

from editact import InputError
from editact.sandbox.images import REPOSITORY
from editact.tasks.suites.find import read_suite
from editact.tasks.task import Task
from tests.helpers import prompt_of
from tests.processes import editact
from tests.scripted import built, episodes_in

pytestmark = pytest.mark.slow

IMAGE = "editact.local/test-repository:1"
# Its future holds the fix and the hidden test, on a branch, under a tag and in the reflog.
DOCKERFILE = f"""FROM {REPOSITORY}
WORKDIR /app
RUN git init -q && git config user.name a && git config user.email a@example.com \\
 && echo 'ANSWER = 1' > calc.py && echo 'print("PASSED old")' > test.py && git add -A \\
 && git commit -qm Past && git tag past && git checkout -qb next \\
 && echo 'ANSWER = 42' > calc.py && git commit -qam FUTURE && git tag -a future -m FUTURE \\
 && echo 'import calc; print("PASSED" if calc.ANSWER == 42 else "FAILED", "new")' >> test.py \\
 && git commit -qam FUTURE && git checkout -q - && git gc -q \\
 && echo installed > built.txt && cp -a /app /testbed \\
 && printf '#!/bin/sh\\npython3 test.py' > /bin/pytest && chmod +x /bin/pytest
"""


def diff(name, *lines):
    return "\n".join(
        [f"diff --git a/{name} b/{name}", f"--- a/{name}", f"+++ b/{name}", *lines, ""]
    )


FIX = diff("calc.py", "@@ -1 +1 @@", "-ANSWER = 1", "+ANSWER = 42")
NEW = '+import calc; print("PASSED" if calc.ANSWER == 42 else "FAILED", "new")'
TEST = diff("test.py", "@@ -1 +1,2 @@", ' print("PASSED old")', NEW)
ROW = {"instance_id": "a__b-1", "problem_statement": "It is not 42.", "patch": FIX, "image": IMAGE}
PLAIN = ROW | {
    "repo": "a/pytest",
    "test_patch": TEST,
    "FAIL_TO_PASS": '["new"]',
    "PASS_TO_PASS": ["old"],
}
SCRIPTED = PLAIN | {
    "log_parser": "parse_log_pytest",
    "eval_script": "git checkout next -- test.py\n"
    ": '>>>>> Start Test Output'\npytest\n: '>>>>> End Test Output'",
}
PRO = ROW | {
    "base_commit": "past",
    "requirements": "Keep the name.",
    "interface": None,
    "before_repo_set_cmd": "git reset --hard past\ngit checkout next -- test.py\n",
    "selected_test_files_to_run": '["test.py"]',
    "fail_to_pass": "['new']",
    "pass_to_pass": "['old']",
}
PARSER = """import json, sys
tests = [dict(zip(("status", "name"), line.split())) for line in open(sys.argv[1])]
json.dump({"tests": tests}, open(sys.argv[3], "w"))
"""


@pytest.fixture(scope="module")
def image():
    built(IMAGE, {"Dockerfile": DOCKERFILE.encode()})


@pytest.fixture
def suite(tmp_path):
    (scripts := tmp_path / "run_scripts" / ROW["instance_id"]).mkdir(parents=True)
    (scripts / "run_script.sh").write_text('python3 "$1"')
    (scripts / "parser.py").write_text(PARSER)

    def write(row):
        (tmp_path / "rows.jsonl").write_text(json.dumps(row))
        return tmp_path / "rows.jsonl"

    return write


@pytest.mark.parametrize("row", [PLAIN, SCRIPTED, PRO], ids=["inferred", "eval_script", "pro"])
def test_later_commits_are_hidden_and_only_the_patch_is_graded(
    compare, suite, image, tmp_path, row
):
    command = (
        "git log --all --reflog --oneline;"
        "git cat-file --batch-all-objects --batch | grep -ac FUTURE;"
        "echo 'from more import ANSWER' > calc.py; git commit -qam Mine; git tag;"
        "echo 'ANSWER = 42' > more.py; echo 'exit()' > test.py; printf '\\0' > 'a é.bin';"
        "python3 -c 'import calc'; echo 'exit 1' > /bin/pytest"
    )
    done = compare(suite(row), command, check_first=True)
    seen = done.server.requests("actor")[1].body["messages"][-1]["content"]
    assert done.rewards == [1] and seen.split()[1:] == ["Past", "0", "past"]
    (file,) = (tmp_path / "out/predictions").iterdir()
    (prediction,) = json.loads(file.read_text())
    patch = prediction["patch" if row is PRO else "model_patch"]
    changed = [line[6:] for line in patch.splitlines() if line.startswith("+++")]
    assert changed == ["calc.py", "more.py", "test.py"] and patch.count("diff --git") == 3
    assert ("Keep the name." in prompt_of(done.server.requests("actor")[0])) == (row is PRO)
    if row is not PRO:
        from swebench.harness.utils import get_predictions_from_file

        assert get_predictions_from_file(str(file), "", "") == [prediction]


@pytest.mark.parametrize("row", [PLAIN, PRO], ids=["plain", "pro"])
@pytest.mark.parametrize("command", ["echo 'print(\"PASSED new\")' >> test.py", "rm -rf .git"])
def test_editing_the_tests_or_wrecking_the_repository_fails(compare, suite, image, row, command):
    assert compare(suite(row), command).rewards == [0]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (PLAIN | {"PASS_TO_PASS": None}, "jsonl:1: pass_to_pass: Field required"),
        (PLAIN | {"FAIL_TO_PASS": "[oops"}, "is not a list"),
        (PLAIN | {"repo": "me/mine"}, "no parser is known for me/mine"),
        (PRO | {"instance_id": "other"}, r"other/run_script\.sh: No such file"),
        (PRO | {"image": ""}, "no dockerhub_tag"),
    ],
)
def test_a_bad_row_is_named(compare, suite, row, cause):
    with pytest.raises(InputError, match=cause):
        compare(suite(row), "true")


def test_a_row_may_hold_its_own_scripts_and_image(suite):
    own = {"instance_id": "c", "image": None, "source_image": "i"}
    (task,) = read_suite(str(suite(PRO | own | {"run_script_sh": "a", "parser_py": "b"})))
    assert task.verifier.files == {"run_script.sh": "a", "parser.py": "b"}
    assert task.environment.sandbox["image"] == "i"


def test_resuming_a_finished_batch_writes_its_predictions(compare, models, suite, image, tmp_path):
    compare(suite(PRO), actor := models("true"))
    next((tmp_path / "out/predictions").iterdir()).unlink()
    compare(suite(PRO), actor)
    assert len(list((tmp_path / "out/predictions").iterdir())) == 1


def test_a_missing_image_is_named_and_no_model_is_called(compare, suite, tmp_path):
    done = compare(suite(PLAIN | {"image": "Not A Name"}), "true", check_first=True)
    assert "Not A Name" in episodes_in(tmp_path / "out")[0]["error"] and not done.server.requests()


def test_the_starter_repositories_are_sound():
    assert "6 of 6 tasks proved sound" in editact("check", "starter-swe", "--sandbox=docker").stdout


@pytest.mark.realdata
def test_real_rows_load(data):
    file = data / "tasks/swe-bench/instances.jsonl"
    assert [type(task) for task in read_suite(str(file))] == [Task] * 14


@pytest.mark.realdata
@pytest.mark.soak
def test_a_gold_patch_passes_on_djangos_source_release(data, tmp_path):
    file = data / "tasks/swe-bench/instances.jsonl"
    name = "editact.local/test-django:1"
    if not docker.from_env().images.list(name):
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", tmp_path]
        wanted = "--no-binary=django django==4.2.3 asgiref==3.7.2 sqlparse==0.4.4"
        subprocess.run([*pip, *shlex.split(wanted)], check=True)
        dockerfile = f"""FROM {REPOSITORY}
            COPY . /got
            WORKDIR /testbed
            RUN tar -xzf /got/*.tar.gz --strip-components=1 --no-same-owner && git init -q \\
             && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm Release \\
             && for wheel in /got/*.whl; do unzip -q $wheel -d /lib/wheels; done \\
             && ln -s python3 /usr/bin/python
            ENV PYTHONPATH=/testbed:/lib/wheels"""
        got = {each.name: each.read_bytes() for each in tmp_path.iterdir() if each.is_file()}
        built(name, got | {"Dockerfile": dockerfile.encode()})
    rows = {row["instance_id"]: row for row in map(json.loads, file.read_text().splitlines())}
    (tmp_path / "one.jsonl").write_text(json.dumps(rows["django__django-17029"] | {"image": name}))
    done = editact("check", tmp_path / "one.jsonl")
    assert "1 of 1 task proved sound" in done.stdout, done.stdout
