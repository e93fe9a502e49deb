"""What Doc2Repo and NL2Repo have in common: a document, and a share of hidden tests passed."""

import re
from collections.abc import Iterable

from editact.records.importers.rewards import NO_RUNNER
from editact.tasks.suites.harbor_tests import OFFLINE
from editact.tasks.task import Grade, TaskError
from editact.tasks.task_sandbox import Ran

AGENT_TIMEOUT_SEC = 23 * 3600.0
INSTRUCTION = (
    "Build, in {folder}, the whole Python project that {folder}/{document} specifies. It must be "
    "installable with `pip install -e .`, and tests that you cannot see will check it against "
    "that document, so keep its names and signatures exactly. Write it yourself: do not fetch or "
    "copy the original."
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_SUMMARY = re.compile(r"^=* ?(\d+ [a-z][\w ,-]{0,200}?|no tests ran) in [\d.]+ ?s", re.MULTILINE)
_PASSED = re.compile(r"(\d+) passed")


def share_passed(runs: Iterable[Ran], total: int) -> Grade:
    """Count only each command's last summary, as tests of a pytest plugin print their own."""
    logs = [_COLOUR.sub("", ran.log) + "\n[timed out]" * (ran.code is None) for ran in runs]
    summaries = [found[-1] for log in logs if (found := _SUMMARY.findall(log))]
    passed = sum(int(count) for each in summaries for count in _PASSED.findall(each))
    log = "\n".join(logs)
    # Where tests ran, the log quotes the agent's own code, which may speak of anything.
    untested = "\n".join(each for each in logs if not _SUMMARY.search(each))
    fault = OFFLINE.search(untested) or (not summaries and NO_RUNNER.search(log))
    if fault and not passed:
        raise TaskError(f"its tests could not be installed or started ({fault[0]})")
    return Grade(min(passed / total, 1), f"{log}\n{passed} of {total} tests passed.")
