"""Tasks run as under their own harness: an image's start-up, Terminal-Bench 1 and SWE-smith."""

import json

import pytest

from editact.sandbox.images import REPOSITORY
from editact.tasks.suites.find import read_suite
from editact.tasks.suites.terminal_bench import TerminalBenchTests
from editact.tasks.task import Broken
from tests.scripted import built, cli, harbor

COMPOSE = """services:
  client:
    build: {dockerfile: Dockerfile}
    image: ${T_BENCH_TASK_DOCKER_CLIENT_IMAGE_NAME}
    command: [sh, -c, "echo started >/tmp/started; sleep infinity"]
    environment: ["TEST_DIR=${T_BENCH_TEST_DIR}", "WORD=${WORD:-pears}"]
    volumes: ["${T_BENCH_TASK_LOGS_PATH}:${T_BENCH_CONTAINER_LOGS_PATH}"]
"""
TERMINAL_BENCH = {
    "task.yaml": "instruction: Write the word.\nauthor_name: unknown",
    "docker-compose.yaml": COMPOSE,
    "Dockerfile": f"FROM {REPOSITORY}\nWORKDIR /app",
    "solution.sh": "#!/bin/bash\r\necho $WORD >word\r\n",
    "tests/check.sh": "grep -x pears /app/word && test -e /tmp/started",
    "run-tests.sh": "sh $TEST_DIR/check.sh && r=PASSED || r=FAILED\n"
    'echo "== short test summary info =="\necho $r t.py::a',
}


def terminal_bench(folder, **files):
    for path, text in (TERMINAL_BENCH | files).items():
        (folder / "suite/word" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "suite/word" / path).write_bytes(text.encode())
    return folder / "suite"


@pytest.mark.slow
def test_a_terminal_bench_folder_is_a_sound_task(tmp_path):
    assert "1 of 1 task" in cli("check", terminal_bench(tmp_path)).stdout


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"docker-compose.yaml": f"{COMPOSE}  db: {{image: a}}"}, "needs the service db"),
        ({"docker-compose.yaml": f"{COMPOSE}    privileged: true"}, "needs privileged"),
        (
            {"docker-compose.yaml": COMPOSE.replace('volumes: ["', 'volumes: ["/:/host", "')},
            "volume /:/host",
        ),
        ({"docker-compose.yaml": COMPOSE.replace(":-pears", "")}, "WORD is a variable of the host"),
        (
            {"docker-compose.yaml": COMPOSE.replace("dockerfile: Dockerfile", "context: ..")},
            "outside",
        ),
        (
            {"task.yaml": "instruction: A.\nrun_tests_in_same_shell: true"},
            "run_tests_in_same_shell",
        ),
        ({"task.yaml": "instruction: A.\nparser_name: swelancer"}, "parser_name"),
    ],
)
def test_what_a_terminal_bench_task_needs_is_refused_by_name(tmp_path, files, cause):
    (task,) = read_suite(str(terminal_bench(tmp_path, **files)))
    assert isinstance(task, Broken) and cause in task.cause


@pytest.mark.parametrize(
    ("parser", "output", "passed"),
    [
        ("pytest", "FAILED early\n= short test summary info =\nPASSED a\nSKIPPED [1] b", True),
        ("pytest", "= short test summary info =\nPASSED a\nERROR b - oops", False),
        ("pytest", "PASSED a", None),
        ("swebench", "SWEBench results starts here\nPASSED\nSWEBench results ends here", True),
        ("swebench", "SWEBench results starts here\nFAILED\nSWEBench results ends here", False),
    ],
)
def test_the_tests_output_is_read_by_the_tasks_parser(parser, output, passed):
    assert TerminalBenchTests("", None, parser, 1)._passed(output) is passed


@pytest.mark.slow
def test_an_images_entrypoint_and_health_check_run_before_the_agent(tmp_path):
    start = '#!/bin/sh\n(sleep 2; id -un >/tmp/served) &\nexec "$@"'
    image = f"FROM {REPOSITORY}\nCOPY start.sh /\nRUN chmod +x /start.sh\nUSER nobody\n"
    files = {
        "environment/start.sh": start,
        "environment/Dockerfile": f'{image}ENTRYPOINT ["/start.sh"]\n'
        "HEALTHCHECK CMD test -s /tmp/served",
        "task.toml": "agent.user = 'root'\nenvironment.workdir = '/app'",
        "solution/solve.sh": "grep -x nobody /tmp/served && touch done",
    }
    harbor(tmp_path, "served", **files)
    failing = {
        "environment/Dockerfile": f'FROM {REPOSITORY}\nENTRYPOINT ["sh", "-c", "echo no; exit 3"]'
    }
    printed = " ".join(cli("check", harbor(tmp_path, "failing", **failing)).stdout.split())
    assert "1 of 2 tasks" in printed and "its image's entrypoint exited with 3: no" in printed


IMAGE = "editact.local/test-swe-smith:1"
# This stands in for pytest, which the image lacks, and prints what `pytest --verbose` would.
DOCKERFILE = f"""FROM {REPOSITORY}
WORKDIR /testbed
RUN git init -q && echo 'TOTAL = 12' >till.py \\
 && echo 'import till; assert till.TOTAL == 12' >test_till.py \\
 && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm SOUND \\
 && printf '#!/bin/sh\\npython3 -B test_till.py && echo test_till.py::test_total PASSED' \\
 >/bin/pytest && chmod +x /bin/pytest
"""
ROW = {
    "instance_id": "acme__till.1a2b3c4d.func_basic__aaaa",
    "image_name": IMAGE,
    "problem_statement": "The total is too low.",
    "patch": "--- a/till.py\n+++ b/till.py\n@@ -1 +1 @@\n-TOTAL = 12\n+TOTAL = 11\n",
    "FAIL_TO_PASS": ["test_till.py::test_total"],
    "PASS_TO_PASS": [],
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("work", "reward"), [("sed -i s/11/12/ till.py", 1), (": >test_till.py", 0)]
)
def test_a_swe_smith_agent_gets_the_fault_and_neither_the_fix_nor_the_test(
    compare, tmp_path, work, reward
):
    built(IMAGE, {"Dockerfile": DOCKERFILE.encode()})
    (tmp_path / "rows.jsonl").write_text(json.dumps(ROW))
    look = (
        "ls; cat till.py; git status -s; git cat-file --batch-all-objects --batch | grep -ac '= 12'"
    )
    done = compare(tmp_path / "rows.jsonl", f"{look}; {work}", check_first=True)
    seen = done.server.requests("actor")[1].body["messages"][-1]["content"]
    assert seen.split() == ["till.py", "TOTAL", "=", "11", "0"] and done.rewards == [reward]


def test_swe_smith_rows_that_cannot_be_run_are_counted(tmp_path, caplog):
    rows = [ROW, ROW | {"problem_statement": ""}, ROW | {"FAIL_TO_PASS": ["TestTotal"]}]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (task,) = read_suite(str(tmp_path / "rows.jsonl"))
    assert task.family == "acme__till.1a2b3c4d"
    assert "problem_statement is empty" in caplog.text and "not pytest's" in caplog.text
