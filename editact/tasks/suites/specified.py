"""The rows of NL2Repo and of BeyondSWE's Doc2Repo: a project to build from its specification."""

import dataclasses
import glob
import posixpath
import re
import shlex
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt

from editact.core.errors import TaskError
from editact.core.jsonio import Json
from editact.importers.rewards import NO_RUNNER
from editact.tasks.files import Files
from editact.tasks.grading import REMOVE_LATER_COMMITS, solution_from
from editact.tasks.suites.columns import Names, SuiteRow
from editact.tasks.suites.harbor import OFFLINE
from editact.tasks.task import Grade, OfflineError, Skipped, Task
from editact.tasks.task_sandbox import Environment, Script, ScriptResult, TaskSandbox

AGENT_TIMEOUT_SEC = 23 * 3600.0
# For each of NL2Repo's commands, and for Doc2Repo's installation and its one script.
COMMAND_TIMEOUT_SEC, INSTALL_TIMEOUT_SEC, TEST_TIMEOUT_SEC = 1800.0, 600.0, 7200.0

_INSTRUCTION = (
    "Build, in {folder}, the whole Python project that {folder}/{document} specifies. It must be "
    "installable with `pip install -e .`, and tests that you cannot see will check it against "
    "that document, so keep its names and signatures exactly. Write it yourself: do not fetch or "
    "copy the original."
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_SUMMARY = re.compile(r"^=* ?(\d+ [a-z][\w ,-]{0,200}?|no tests ran) in [\d.]+ ?s", re.MULTILINE)
_PASSED = re.compile(r"(\d+) passed")
_NL_DOCUMENT, _NL_FOLDER = "start.md", "/workspace"
# The verifier uses the image's copies of these files, not the agent's.
_KEPT_FROM_IMAGE = (
    *("setup.py", "setup.cfg", "pyproject.toml", "MANIFEST.in", "manifest.in", "poetry.lock"),
    *("requirements.txt", "requirements-dev.txt", "requirements-test.txt", "Pipfile"),
    *("Pipfile.lock", "environment.yml", "conda-env.yaml", "tox.ini", "pytest.ini"),
    *("conftest.py", "test_*.py", "*_test.py"),
)
_DOC_DOCUMENT, _DOC_TEST_FOLDER = "repo_document.md", "doc2repo_test_suite"
_RUNNER = "realswe_eval_script.py"
_OTHER_KINDS = ("crossrepo", "depmigrate", "domainfix")
_PYTHON = '"$(command -v python || echo python3)"'
_ENSURE_COMMIT = Script(
    "git -c 'safe.directory=*' rev-parse --verify --quiet HEAD || { git init -q && "
    "git -c user.name=editact -c user.email= commit -q --allow-empty -m Start; }"
)


def share_passed(runs: Iterable[ScriptResult], total: int) -> Grade:
    """Return the share of tests passed. Only each command's last pytest summary counts."""
    # Tests of a pytest plugin print summaries of their own.
    logs = [_COLOUR.sub("", run.log) + "\n[timed out]" * (run.code is None) for run in runs]
    summaries = [found[-1] for log in logs if (found := _SUMMARY.findall(log))]
    passed = sum(int(count) for each in summaries for count in _PASSED.findall(each))
    log = "\n".join(logs)
    # Where tests ran, the log quotes the agent's own code, which may speak of anything.
    untested = "\n".join(each for each in logs if not _SUMMARY.search(each))
    fault = OFFLINE.search(untested) or (not summaries and NO_RUNNER.search(log))
    if fault and not passed:
        kind = OfflineError if OFFLINE.search(untested) else TaskError
        raise kind(f"its tests could not be installed or started ({fault[0]})")
    return Grade(min(passed / total, 1), f"{log}\n{passed} of {total} tests passed.")


class _NlRow(SuiteRow):
    evaluation_image: str = ""
    start_instruction: str
    test_cases_num: PositiveInt
    verify_cmd: Names = Field(min_length=1)
    verify_files: Names = []


@dataclass(frozen=True)
class Commands:
    """Runs every command in order, even after a failure, and counts the tests that pass."""

    commands: tuple[str, ...]
    total: int

    def grade(self, task_sandbox: TaskSandbox, answer: str) -> Grade:
        path = f"export PYTHONPATH={_NL_FOLDER}${{PYTHONPATH:+:$PYTHONPATH}}\n"
        scripts = (Script(path + command) for command in self.commands)
        runs = [task_sandbox.run(script, timeout_sec=COMMAND_TIMEOUT_SEC) for script in scripts]
        return share_passed(runs, self.total)


def read_nl2repo(fields: Json, file: Path) -> Task:
    """Read a row of NL2Repo, or raise `ValueError`."""
    row = _NlRow.model_validate(fields)
    sandbox = row.sandbox(row.evaluation_image, "evaluation_image", _NL_FOLDER)
    base = Environment(sandbox=sandbox | {"network": True}, needs_container=True)
    emptied = Script(f"find . -mindepth 1 ! -path ./{_NL_DOCUMENT} -delete")
    tests = (
        posixpath.join(_NL_FOLDER, each.partition("::")[0].strip()) for each in row.verify_files
    )
    return Task(
        id=row.instance_id,
        instruction=_INSTRUCTION.format(folder=_NL_FOLDER, document=_NL_DOCUMENT),
        environment=dataclasses.replace(
            base, sandbox=sandbox, texts={_NL_DOCUMENT: row.start_instruction}, setup=(emptied,)
        ),
        verifier=Commands(tuple(row.verify_cmd), row.test_cases_num),
        solution=solution_from(row.patch),
        timeout_sec=AGENT_TIMEOUT_SEC,
        graded_in=base,
        artifacts=(_NL_FOLDER,),
        withheld=(
            *_KEPT_FROM_IMAGE,
            *(glob.escape(each) for each in map(posixpath.normpath, tests) if each != _NL_FOLDER),
        ),
    )


class _DocRow(SuiteRow):
    image_url: str = ""
    workdir: str = Field("/workspace", pattern="^/")
    repo_document_content: str
    test_suite: str
    test_suite_num: PositiveInt
    base_commit: str = ""
    pre_agent_commit_id: str = ""
    parent_commit: str = ""
    pre_commands: str | Json = ""


@dataclass(frozen=True)
class ZippedTests:
    """Installs the agent's work, unpacks the tests over it, and runs their script."""

    archive: Files
    total: int

    def grade(self, task_sandbox: TaskSandbox, answer: str) -> Grade:
        installed = task_sandbox.run(Script("pip install -e ."), timeout_sec=INSTALL_TIMEOUT_SEC)
        task_sandbox.put(self.archive.archive(), folder := "/tmp/editact-tests")
        unzip = f"unzip -oq {folder}/* || {_PYTHON} -I -m zipfile -e {folder}/* ."
        if (result := task_sandbox.run(Script(unzip))).code != 0:
            raise TaskError(f"its tests cannot be unpacked: unzip {result.ending}")
        result = task_sandbox.run(Script(f"{_PYTHON} {_RUNNER}"), timeout_sec=TEST_TIMEOUT_SEC)
        # Installation output must not be counted as test results, but can show a network outage.
        outage = [installed._replace(stdout="")] if installed.code else []
        return share_passed([*outage, result], self.total)


def read_doc2repo(fields: Json, file: Path) -> Task | Skipped:
    """Read a row of Doc2Repo, or raise `ValueError`. Its tests lie in a folder beside the file."""
    if "".join(filter(str.isalpha, str(fields.get("task")).lower())) in _OTHER_KINDS:
        return Skipped("the task is one of BeyondSWE's other than Doc2Repo")
    row = _DocRow.model_validate(fields)
    sandbox = row.sandbox(row.image_url, "image_url", row.workdir)
    if not (tests := file.parent / _DOC_TEST_FOLDER / row.test_suite).is_file():
        raise ValueError(f"its tests are missing: {tests}")
    _check_archive(tests)
    commit = row.base_commit or row.pre_agent_commit_id or row.parent_commit
    checkout = [f"git checkout -q {shlex.quote(commit)}"] if commit else []
    prepare = [*checkout, *_commands(row.pre_commands), "true"]  # The benchmark lets these fail.
    base = Environment(
        sandbox=sandbox,
        needs_container=True,
        texts={_DOC_DOCUMENT: row.repo_document_content},
        setup=(Script("\n".join(prepare)), _ENSURE_COMMIT),
    )
    return Task(
        id=row.instance_id,
        instruction=_INSTRUCTION.format(folder=row.workdir, document=_DOC_DOCUMENT),
        environment=dataclasses.replace(base, setup=(*base.setup, REMOVE_LATER_COMMITS)),
        verifier=ZippedTests(Files(tests), row.test_suite_num),
        solution=solution_from(row.patch),
        timeout_sec=AGENT_TIMEOUT_SEC,
        graded_in=dataclasses.replace(base, sandbox=base.sandbox | {"network": True}),
        harness="doc2repo",
    )


def _check_archive(tests: Path) -> None:
    try:
        with zipfile.ZipFile(tests) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, OSError):
        raise ValueError(f"{tests} is no zip archive; was it fetched without Git LFS?") from None
    if _RUNNER not in map(posixpath.normpath, names):
        raise ValueError(f"{tests} has no {_RUNNER} at its top")


def _commands(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value.strip().removesuffix("\\n")]
    inner = value.get("execute_command")
    return list(map(str, inner.get("commands") or ())) if isinstance(inner, dict) else []
