import contextlib
import functools
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import docker
import pytest
import yaml

from editact import InputError
from editact.batch.runner import Limits
from editact.compare.report import Comparison
from editact.records import read_run
from editact.records.branches import read_branches
from editact.testing import say
from tests import scripted
from tests.compare.test_agent_search import questions, searching
from tests.helpers import EDITACT, ROOT, eventually, refusal
from tests.processes import editact
from tests.scripted import cli, episodes_in, harbor, quick


def containers_of(*pids):
    found = docker.from_env().containers.list(all=True, sparse=True)
    return [c for c in found if c.attrs["Labels"].get("editact.process") in map(str, pids)]


def test_errors_run_again_the_rest_is_kept_and_a_plan_may_grow(compare, models, tmp_path):
    works = scripted.actor("touch done")
    setup = models([refusal("down", 500), *[works] * 99])
    suite, one_by_one = quick(tmp_path, {}, {}), Limits(1)
    assert compare(suite, setup, limits=one_by_one).rewards == [None, 1]
    assert compare(suite, setup).rewards == [1, 1] and len(setup[0].requests()) == 5
    grown = compare(quick(tmp_path, {}, {}, {}), setup, "react,editact", trials=2)
    assert grown.rewards == [1] * 12 and len(setup[0].requests("actor")) == 1 + 2 * 12
    assert len(compare(suite, setup).episodes) == 6 - 3


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"budget": {"steps": 5}}, "strategies.editact.budget"),
        ({"system_prompt": "Be quick."}, "strategies.editact"),
        ({"prompts": "prompts"}, "strategies.editact.prompts"),
        ({"task": {"check": "false"}}, "tasks.t0"),
    ],
)
def test_other_settings_prompts_or_tasks_are_refused(
    compare, models, tmp_path, monkeypatch, change, named
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/terminal.md").write_text("Other advice.")
    setup, change = models("touch done"), dict(change)
    compare(quick(tmp_path), setup, "editact")
    suite = quick(tmp_path, change.pop("task", {}))
    with pytest.raises(InputError, match=rf"other settings \({named}"):
        compare(suite, setup, "editact", **change)


def test_a_selector_under_another_profile_is_refused(compare, models, tmp_path):
    setup = models("touch done")
    compare(quick(tmp_path), setup, "best2-step")
    with pytest.raises(InputError, match=r"best2-step\.profile"):
        compare(quick(tmp_path), setup, "best2-step", profile="compact")


def test_a_task_with_no_result_may_be_mended_and_an_unused_setting_changed(
    compare, models, tmp_path
):
    setup = models("touch done")
    broken = compare(quick(tmp_path, {}, {"solution": "true"}), setup, check_first=True)
    mended = compare(quick(tmp_path, {}, {}), setup, check_first=True, gate_rate=0.1)
    assert (broken.rewards, mended.rewards) == ([1, None], [1, 1])


@pytest.mark.slow
@pytest.mark.slow
def test_ctrl_c_as_containers_start_leaves_none(models, tmp_path):
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(models("true")[1]))
    command = [EDITACT, "compare", "starter", "--out=out", "--config=config.yaml"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        eventually(lambda: containers_of(process.pid))
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130 and not containers_of(process.pid)


def test_a_budget_stops_with_whole_pairs_pending(compare, tmp_path):
    done = compare(quick(tmp_path, {}, {}), "true", "react,editact", limits=Limits(2, tokens=1))
    assert [s["pending"] for s in done.strategies.values()] == [1, 1]
    assert "Not yet run: 2 episodes" in next(done.report.notes)


def test_a_graders_tokens_count_toward_the_batchs_budget_and_not_the_strategys(compare, tmp_path):
    (tmp_path / "q.csv").write_text("question,answer\nOne?,Oslo\nTwo?,Oslo")
    (tmp_path / "corpus.jsonl").write_text('{"title": "T", "text": "Oslo"}')
    done = compare(
        tmp_path / "q.csv",
        lambda _: "Oslo",
        scripts={"grader": lambda _: "word " * 20_000 + "<correct>yes</correct>"},
        search={"corpus": tmp_path / "corpus.jsonl"},
        grading="model",
        limits=Limits(1, tokens=15_000),
    )
    assert done.rewards == [1] and done.episodes[0].tokens < 15_000


def test_a_version_1_comparison_still_opens():
    strategies = Comparison(ROOT / "tests/compare/version_1").strategies
    assert {name: s["score"] for name, s in strategies.items()} == {"react": 0, "editact": 1}


@pytest.mark.slow
@pytest.mark.slow
def test_after_kill_9_each_episode_ends_exactly_once_and_no_container_is_left(
    models, gate, tmp_path
):
    works = scripted.actor("touch done")
    server, settings = models([*[works] * 9, *[lambda r: gate.wait(90) and works(r)] * 99])
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(settings))
    out, suite = tmp_path / "out", quick(tmp_path, {}, {}, {})
    command = [EDITACT, "compare", suite, "--trials=2", "--concurrency=2", "--out", out]
    command += ["--config", tmp_path / "config.yaml"]
    with subprocess.Popen(command) as first:
        eventually(lambda: len(server.requests("actor")) == 11, 120)
        assert len(containers_of(first.pid)) == 2
        first.kill()
    kept = episodes_in(out)
    assert "Not yet run" in cli("show", out).stdout
    gate.set()
    with subprocess.Popen(command) as second:
        assert second.wait() == 0
    episodes = episodes_in(out)
    assert len(kept) >= 3 and episodes[: len(kept)] == kept
    assert (
        list(Counter((e["task"], e["strategy"], e["trial"]) for e in episodes).values()) == [1] * 12
    )
    assert [read_run(run).reward for run in (out / "runs").iterdir()] == [1] * 12
    assert not containers_of(first.pid, second.pid)


@pytest.fixture
def cluster(tmp_path_factory, monkeypatch, request):
    """Two Ray nodes on loopback. Each has an empty folder over the one that the driver works in."""
    home = tmp_path_factory.mktemp("ray")
    # Without this file, a head node asks the cloud's metadata address which cloud it is in.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    hidden, nodes = tmp_path_factory.mktemp("driver"), []
    start = [str(Path(sys.executable).with_name("ray")), "start", "--block", "--num-cpus=1"]
    start += [f"--object-store-memory={80 * 2**20}"]
    quick_to_notice = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
    head = ["--head", f"--port={port}", "--include-dashboard=false"]
    head += [f"--system-config={json.dumps(quick_to_notice)}"]
    # Ray would swap 127.0.0.1 for the machine's outside address.
    for number, role in enumerate((head, [f"--address=127.0.0.2:{port}"]), start=2):
        role.append(f"--node-ip-address=127.0.0.{number}")
        wall = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", str(hidden)]
        log = home / f"node{len(nodes)}.log"
        with log.open("w") as file:
            options = {"stdout": file, "stderr": file, "start_new_session": True, "cwd": home}
            environment = os.environ | {"HOME": str(home), "PYTHONUNBUFFERED": "1"}
            nodes.append(subprocess.Popen([*wall, *start, *role], env=environment, **options))
        request.addfinalizer(functools.partial(kill_tree, nodes[-1]))
        eventually(lambda log=log: "runtime started" in log.read_text() or nodes[-1].poll(), 120)
        assert nodes[-1].poll() is None, log.read_text()
    return f"127.0.0.2:{port}", nodes[1], hidden


def kill_tree(process):
    parents = subprocess.run(["ps", "-eo", "pid=,ppid="], capture_output=True, text=True).stdout
    pairs, tree = [tuple(map(int, line.split())) for line in parents.splitlines()], []
    tree += [process.pid] * (process.poll() is None)
    for pid in tree:
        tree += [child for child, parent in pairs if parent == pid]
    for pid in tree:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    process.wait()
    return tree


@pytest.mark.slow
@pytest.mark.slow
def test_on_ray_every_episode_ends_though_a_node_is_killed_and_no_disk_is_shared(
    cluster, models, gate
):
    address, second_node, driver = cluster
    works = scripted.actor("touch done")
    server, settings = models([*[works] * 4, *[lambda r: gate.wait(200) and works(r)] * 99])
    settings["actor"]["api_key_env"] = "ONLY_AT_THE_DRIVER"
    (driver / "config.yaml").write_text(yaml.safe_dump(settings | {"prompts": "prompts"}))
    (driver / "prompts").mkdir()
    (driver / "prompts/general.md").write_text("Advice from the driver.")
    (driver / "mine.py").write_text((ROOT / "agents/openai_loop.py").read_text())
    for name in "abc":
        suite = harbor(driver, name)
    command = [EDITACT, "compare", suite, "--ray", address, "--agent=mine:solve", "--out=out"]
    environment = os.environ | {"ONLY_AT_THE_DRIVER": "a-secret-key"}
    with subprocess.Popen([*command, "--config=config.yaml"], cwd=driver, env=environment) as run:
        try:
            eventually(lambda: len(server.requests("actor")) == 6, 200)  # Both nodes are at work.
            killed = kill_tree(second_node)
            gate.set()
            assert run.wait(200) == 0
        finally:
            run.kill()
    episodes = episodes_in(driver / "out")
    assert len({(e["task"], e["strategy"]) for e in episodes}) == len(episodes) == 6
    assert [read_run(run).reward for run in (driver / "out/runs").iterdir()] == [1] * 6
    assert len(server.requests("actor")) > 12 and not containers_of(*killed)
    assert {r.headers["authorization"] for r in server.requests("actor")} == {"Bearer a-secret-key"}
    assert b"Advice from the driver" in server.requests("judge")[0].content


@pytest.mark.slow
def test_forks_and_branches_run_on_ray_with_no_disk_shared(cluster, models):
    address, _, driver = cluster
    server, settings = models(scripted.following)
    (driver / "config.yaml").write_text(yaml.safe_dump(settings))
    tasks = [("kept", "touch done"), ("rescued", "echo a >file", "WRONG")]
    suite = quick(driver, *(scripted.listed_task(*each) for each in tasks))
    words = ("--fork", "--ray", address, "--no-check", "--out=out", "--config=config.yaml")
    assert editact("compare", suite, *words, cwd=driver).returncode == 0
    report = Comparison(driver / "out")
    assert [each.reward for each in report.episodes] == [1, 1, 0, 1]
    assert [(f.step, f.files_checked) for e in report.episodes if (f := e.fork)] == [
        (None, True),
        (2, True),
    ]
    assert len(server.requests("actor")) == 2 + 3 + 1
    words = ("--ray", address, "--steps=1", "--samples=1", "--config=config.yaml")
    (edited,) = (driver / "out/runs").glob("rescued*editact*")
    assert editact("branch", edited, *words, cwd=driver).returncode == 0
    assert [each.gain for each in read_branches(edited).values()] == [1]


@pytest.mark.slow
def test_on_ray_searches_and_grading_run_at_the_driver(cluster, models):
    address, _, driver = cluster
    grade = say("<correct>yes</correct>")
    _, settings = models(searching, grader=lambda _: grade)
    (driver / "config.yaml").write_text(yaml.safe_dump(settings | {"grading": "model"}))
    words = ("--ray", address, "--out=out", "--config=config.yaml")
    done = editact("compare", questions(driver), *words, cwd=driver)
    episodes = episodes_in(driver / "out")
    assert [(e["reward"], e["grader_usage"]["calls"]) for e in episodes] == [(1, 1)] * 2, (
        done.stderr
    )
