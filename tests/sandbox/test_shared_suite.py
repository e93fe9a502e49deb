"""What every kind of sandbox must do."""

import functools
import os
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from editact import SandboxError
from editact.sandbox import open_sandbox
from tests.helpers import eventually


@pytest.fixture(params=["docker", "bubblewrap", "local"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def started():
    """Start each kind once, since starting a container takes longer than most of these tests."""
    with ExitStack() as stack:
        yield functools.cache(lambda kind: stack.enter_context(open_sandbox(kind=kind)))


@pytest.fixture
def box(started, kind):
    """A sandbox with a new shell and an empty workspace."""
    sandbox = started(kind)
    sandbox.renew_shell()
    assert sandbox.run(f"find {sandbox.workspace} -mindepth 1 -delete").exit_code == 0
    return sandbox


def out(box, command, timeout=30):
    return box.run(command, timeout).output


def running(box, marker):
    return box.run(f"pgrep -x -f 'sleep {marker}'").exit_code == 0


def unique():
    return random.SystemRandom().randrange(100_000, 999_999)


def test_output_and_status(box):
    result = box.run("echo out; echo err >&2; printf end; (exit 3)")
    assert (result.output, result.exit_code, result.notice) == ("out\nerr\nend", 3, "")


def test_directory_variables_and_functions_last(box):
    box.run("mkdir 'a b' && cd 'a b'; export A=1; B=2; declare -i C=3; f() { echo f; }")
    assert out(box, 'basename "$PWD"; echo $A$B$C; f') == "a b\n123\nf\n"


@pytest.mark.parametrize(
    "command",
    [
        "sleep {n}",
        "sleep {n} | cat",
        "while true; do sleep {n}; done",
        "sh -c 'trap \"\" TERM INT; sleep {n}'",
        "(sleep {n} &); sleep 999",
        "timeout 999 env -i sleep {n}",
        "setsid sleep {n} & wait",
        "f() {{ sleep {n}; sleep {n}; }}; f",
        "while :; do :; done",
    ],
)
def test_a_timeout_kills_the_command_and_keeps_the_shell(box, command):
    marker = unique()
    box.run("kept=yes")
    result = box.run(f"echo begun; {command.format(n=marker)}; touch after", 0.5)
    assert (result.timed_out, result.exit_code, result.notice) == (True, None, "")
    assert result.output.startswith("begun\n")
    assert not running(box, marker)
    assert out(box, "echo $kept; ls") == "yes\n"


def test_a_shell_that_cannot_be_interrupted_is_replaced(box):
    box.run("mkdir d; cd d; export A=1")
    result = box.run("trap '' USR1; while :; do :; done", 0.3)
    assert result.timed_out and "restarted" in result.notice
    assert out(box, 'basename "$PWD"; echo $A') == "d\n1\n"


def test_a_background_job_holds_nothing_up_and_outlives_a_later_timeout(box):
    marker = unique()
    assert out(box, f"sleep {marker} | cat & echo started") == "started\n"
    assert box.run("sleep 99", 0.3).timed_out
    assert running(box, marker)


def test_huge_output_is_capped_while_it_is_read(box):
    tracemalloc.start()
    result = box.run("echo first; head -c 100000000 /dev/zero | tr '\\0' x; echo last")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.output.startswith("first\n") and result.output.endswith("xlast\n")
    assert len(result.output) < 30_100 and "bytes left out" in result.output
    assert peak < 20_000_000


def test_endless_output_times_out(box):
    assert box.run("yes", 0.5).timed_out
    assert out(box, "echo fine") == "fine\n"


def test_binary_output_is_replaced(box):
    assert out(box, r"printf 'a\377\000b é'") == "a\ufffd\ufffdb é"


def test_a_command_may_be_larger_than_an_argument(box):
    text = "é'\"\\$x `y` %s\\c" * 40_000
    box.run(f"cat > big <<'END'\n{text}\nEND")
    assert box.read_file("big").decode() == text + "\n"


@pytest.mark.parametrize(
    "command", ["echo 'open", 'echo "open', "cat <<END\nopen", "if true; then"]
)
def test_an_unclosed_construct_eats_nothing(box, command):
    box.run("kept=yes")
    assert not box.run(command, 20).timed_out
    assert out(box, "echo $kept") == "yes\n"


@pytest.mark.parametrize(
    ("ending", "status"), [("exit 7", 7), ("set -e; false; echo no", 1), ("kill $$", 143)]
)
def test_a_shell_that_dies_is_restarted_where_it_was(box, ending, status):
    result = box.run(f"mkdir d; cd d; export A='x y'; {ending}")
    assert (result.exit_code, result.output) == (status, "") and "restarted" in result.notice
    assert out(box, 'basename "$PWD"; echo "$A"') == "d\nx y\n"


@pytest.mark.parametrize("ending", ["kill -9 $$", "exec true"])
def test_a_shell_that_dies_without_warning_restarts_from_the_last_command(box, ending):
    box.run("mkdir d; cd d; export A=1")
    assert "restarted" in box.run(ending).notice
    assert out(box, 'basename "$PWD"; echo $A') == "d\n1\n"


@pytest.mark.parametrize(
    "setting",
    ["set -e", "set -euo pipefail", "set -C", "exec >/dev/null 2>&1", "IFS=1", "export PATH=/none"],
)
def test_a_lingering_setting_does_not_break_the_shell(box, setting):
    box.run(setting)
    result = box.run("false; echo alive")
    assert (result.output, result.notice) == ("alive\n", "")


def test_tracing_shows_nothing_of_the_protocol(box):
    box.run("set -x")
    assert [line.lstrip("+ ") for line in out(box, "echo a").splitlines()] == ["echo a", "a"]


def test_nothing_waits_for_a_person(box):
    script = (
        "cat; read line; git init -q; git -c user.name=a -c user.email=a@b commit --allow-empty"
    )
    result = box.run(f"{script}; echo $PAGER $GIT_EDITOR", 30)
    assert not result.timed_out and result.output.endswith("cat true\n")


def test_orphans_are_reaped(box):
    pid = out(box, "(sleep 0.05 & echo $!)").strip()
    eventually(lambda: box.run(f"test -e /proc/{pid}").exit_code == 1)


def test_copied_files_belong_to_the_sandboxs_user(box, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "file").write_text("x")
    if os.geteuid() == 0:
        os.chown(tmp_path / "in" / "file", 4321, 4321)
    box.copy_in(tmp_path / "in")
    owner, user = out(box, "stat -c %u:%g file; echo $(id -u):$(id -g)").split()
    assert owner == user


def test_parallel_calls_do_not_mix(box):
    with ThreadPoolExecutor(8) as pool:
        outputs = list(pool.map(lambda n: out(box, f"echo {n}; sleep 0.01; echo {n}"), range(16)))
    assert outputs == [f"{n}\n{n}\n" for n in range(16)]


def test_commands_can_be_interrupted_by_sigint(box):
    assert out(box, "sh -c 'kill -INT $$; echo ignored'; echo $?") == "130\n"


def test_files_come_back_byte_for_byte(box):
    content = random.Random(1).randbytes(3_000_000)
    box.run("mkdir here; cd here")
    for name, data in (("new folder/-it's $x", content), ("empty", b"")):
        box.write_file(name, data)
        assert box.read_file(f"{box.workspace}/here/{name}") == data


def test_file_errors_name_the_cause(box):
    box.run("mkdir folder; mkfifo pipe; touch file")
    for path, error, cause in (
        ("missing", FileNotFoundError, "does not exist"),
        ("folder", IsADirectoryError, "is a directory"),
        ("pipe", OSError, "regular file"),
        ("/dev/zero", OSError, "regular file"),
    ):
        with pytest.raises(error, match=cause):
            box.read_file(path)
    for path in ("folder", "pipe", "file/below"):
        with pytest.raises(OSError, match=f"cannot write {path}"):
            box.write_file(path, b"x" * 200_000)
    assert out(box, "echo fine") == "fine\n"


def test_the_hosts_secrets_stay_outside(kind, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-hosts-secret")
    with open_sandbox(kind=kind) as box:
        assert "PAGER=cat" in out(box, "env") and "the-hosts-secret" not in out(box, "env")


def test_closing_ends_every_process(kind):
    marker = unique()
    with open_sandbox(kind="local") as host:
        with open_sandbox(kind=kind) as box:
            box.run(f"sleep {marker} & setsid sleep {marker} &")
            eventually(lambda: running(host, marker))
        eventually(lambda: not running(host, marker))
    with pytest.raises(SandboxError, match="stopped"):
        box.run("true")


@pytest.mark.parametrize("kind", ["docker", "bubblewrap"])
def test_there_is_no_network_and_no_host_data(box, tmp_path):
    assert out(box, "tail -n +3 /proc/net/dev | cut -d: -f1 | grep -E 'lo|eth|en'").split() == [
        "lo"
    ]
    assert box.run(f"test -e {tmp_path}").exit_code == 1


@pytest.mark.parametrize("kind", ["docker", "bubblewrap"])
def test_memory_is_limited(kind):
    with open_sandbox(kind=kind, memory_mb=64) as box:
        assert box.run("python3 -c 'b\"x\" * 20_000_000'").exit_code == 0
        assert box.run("python3 -c 'b\"x\" * 400_000_000'").exit_code != 0
