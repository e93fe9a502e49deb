"""The proxy in production: access, its log, readiness, workers and shutdown."""

import asyncio
import errno
import gc
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from http.client import HTTPConnection
from pathlib import Path
from weakref import WeakSet

import httpx2
import pytest

from editact import flush
from editact.editing.arms import ReviewPlan
from editact.models.passthrough import using_connection
from editact.records import read_events
from editact.records.history import turns_in
from editact.records.index import read_index
from editact.records.reader import runs_in
from editact.records.writer import RunWriter
from editact.testing import Raw, say, verdict
from tests.helpers import EDITACT, bash, eventually, result
from tests.integrations.http.clients import ASKED, REJECTED, USER, ask, client_for, metric
from tests.processes import editact
from tests.upstreams import spoken

BODY = {"model": "actor"} | ASKED["chat"]


@pytest.fixture
def server(serve):
    return serve(
        actor=lambda request: bash(f"cat {len(request.body['messages'])}"),
        judge=lambda _: verdict("critical"),
    )


def turn(url, history, name="a", key="client-key"):
    """Take one turn, and return the longer history."""
    headers = {"X-EditAct-Conversation": name, "Authorization": f"Bearer {key}"}
    sent = BODY | {"messages": history}
    reply = httpx2.post(
        f"{url}/chat/completions", json=sent, headers=headers, timeout=60
    ).raise_for_status()
    message = reply.json()["choices"][0]["message"]
    return [*history, message, result(message, f"result {len(history)}")]


def logged_histories(log):
    turns = (each for run in runs_in(log) for each in turns_in(read_events(run)))
    return sorted(([m.chat for m in each.step.history] for each in turns), key=len)


@contextmanager
def started(server, *flags):
    command = [EDITACT, "serve", "--upstream", server.url, "--port=0", *map(str, flags)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stderr.readline().split()[1]
        finally:
            process.terminate()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://evil.example", "Content-Type": "text/plain"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "evil.example:8400"}, 403),
        ({"Host": "localhost:8400"}, 200),
        ({"Host": "host.docker.internal:8400"}, 200),
    ],
    ids=str,
)
def test_with_no_token_a_web_page_cannot_spend_the_operators_key(server, proxy, headers, status):
    url = proxy(server, **server.settings)
    assert httpx2.post(f"{url}/chat/completions", json=BODY, headers=headers).status_code == status
    assert bool(server.requests()) == (status == 200)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can open a socket as another user")
def test_with_no_token_another_users_connection_is_refused_each_time(server, proxy):
    port = httpx2.URL(proxy(server)).port
    for owner, status in ((0, 200), (4321, 403)):
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.connect()
            os.fchown(connection.sock.fileno(), owner, owner)
            for _ in range(2):
                connection.request("GET", "/v1/models")
                reply = connection.getresponse()
                assert reply.read() and reply.status == status


def test_with_a_token_any_host_name_is_served(server, proxy):
    url = proxy(server, token="secret-token", **server.settings)
    headers = {"Host": "editact.example", "X-EditAct-Token": "secret-token"}
    assert httpx2.post(f"{url}/chat/completions", json=BODY, headers=headers).status_code == 200


@pytest.mark.parametrize("mode", ["edit", "observe"])
def test_a_clients_key_that_a_tool_prints_is_masked(server, proxy, tmp_path, mode):
    key, printing = "clientdummy0123456789abcdef", bash("env")
    history = [*USER, printing, result(printing, f"LLM_KEY={key}")]
    turn(proxy(server, **server.settings, log=tmp_path, mode=mode), history, key=key)
    flush()
    stored = "".join(file.read_text() for file in tmp_path.rglob("*.json*"))
    assert "LLM_KEY=[redacted]" in stored and key not in stored


def test_a_request_is_not_kept_once_it_is_answered(server, proxy, monkeypatch):
    def remember(connection):
        connections.add(connection.post)
        return using_connection(connection)

    connections, url = WeakSet(), proxy(server, judge={"kind": "rules"})
    monkeypatch.setattr("editact.integrations.http.exchange.using_connection", remember)
    with httpx2.Client() as client:
        for _ in range(10):
            client.post(f"{url}/chat/completions", json=BODY).raise_for_status()
        gc.collect()
        assert len(connections) <= 2


def test_a_full_disk_loses_those_verdicts_and_no_history(server, proxy, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    url = proxy(server, **server.settings, log=tmp_path)
    first = turn(url, turn(url, USER))
    with monkeypatch.context() as full:
        full.setattr(RunWriter, "add", refuse)
        first, second = turn(url, first), turn(url, [{"role": "user", "content": "B."}], "b")
    turn(url, first), turn(url, second, "b")
    assert logged_histories(tmp_path) == [USER, first[:3], second, first]
    assert metric(url, "editact_decisions_lost_total") == 2
    assert len(runs_in(tmp_path)) == len(list(tmp_path.glob("*/"))) == 3


@pytest.mark.parametrize("is_remade", [True, False])
def test_a_conversation_goes_on_after_the_log_is_moved_away(server, proxy, tmp_path, is_remade):
    url = proxy(server, **server.settings, log=(log := tmp_path / "log"))
    history = turn(url, USER)
    log.rename(tmp_path / "log.1")
    if is_remade:
        log.mkdir()
    longer = turn(url, history)
    turn(url, longer)
    assert logged_histories(tmp_path / "log.1") == [USER]
    assert logged_histories(log) == [history, longer]


def test_a_log_that_cannot_be_made_is_refused_at_the_start(server, tmp_path):
    (tmp_path / "file").touch()
    done = editact("serve", "--upstream", server.url, "--log", tmp_path / "file" / "log")
    assert done.returncode == 2 and "log: cannot make" in done.stderr


def test_readiness_asks_the_judge_before_any_traffic(serve, proxy, dead_url):
    def ready(judge_url):
        url = proxy(server, judge={"model": "judge", "base_url": judge_url, "retries": 0})
        return httpx2.get(url.replace("/v1", "/ready"))

    server = serve(judge=[])
    assert ready(server.url).status_code == 200
    down = ready(dead_url)
    assert (down.status_code, down.json()) == (503, {"status": "the judge is failing"})


def test_sigterm_with_a_slow_judge_lets_the_replies_go_ahead(serve, gate, tmp_path):
    def answer(request):
        is_review = "<your_role>" in str(request.body)
        return gate.wait(120) and say("") if is_review else REJECTED

    server = serve(actor=answer)
    with started(server, "--log", tmp_path) as (process, url), ThreadPoolExecutor(5) as pool:
        asking = [pool.submit(turn, url, USER, f"c{number}") for number in range(5)]
        eventually(lambda: len(server.requests()) == 10)
        process.terminate()
        assert all("WRONG" in str(each.result()[1]) for each in asking)
        assert "Traceback" not in process.stderr.read()
    assert [run.fallbacks for run in read_index(tmp_path).runs] == [1] * 5


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_a_reply_in_the_control_is_logged_before_the_client_has_it(
    serve, proxy, tmp_path, monkeypatch, stream
):
    async def late(self, step):
        await asyncio.sleep(0.3)
        return await review(self, step)

    review = ReviewPlan.review
    monkeypatch.setattr(ReviewPlan, "review", late)
    url = proxy(serve(actor=spoken(REJECTED)), config="careful", rollout=0, log=tmp_path)
    ask(client_for("chat", url), "chat", stream)
    assert logged_histories(tmp_path) == [USER]


def test_workers_share_the_metrics_and_a_killed_one_is_replaced(server, tmp_path):
    def workers():
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        return {int(pid) for pid in children if is_worker(pid)}

    def is_worker(pid):
        try:
            return b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:  # It has just ended.
            return False

    flags = ("--workers", 2, "--config", "careful", "--log", tmp_path)
    with started(server, *flags) as (process, url):
        first = eventually(lambda: len(found := workers()) == 2 and found)
        history = USER
        for _ in range(4):
            history = turn(url, history)
        os.kill(min(first), signal.SIGKILL)
        eventually(lambda: workers() - first)
        for _ in range(4):
            history = turn(url, history)
        eventually(lambda: metric(url, "editact_decisions_total") == 8)
        last = workers()
    assert logged_histories(tmp_path) == [history[: 1 + 2 * number] for number in range(8)]
    assert not any(Path(f"/proc/{pid}").exists() for pid in last)


@pytest.mark.parametrize("mode", ["edit", "observe"])
def test_a_stream_that_the_upstream_drops_is_counted_and_never_ends_as_if_whole(
    serve, proxy, caplog, mode
):
    def events():
        yield {"choices": [{"index": 0, "delta": {"content": "I"}}]}
        raise ConnectionError

    url = proxy(serve(actor=[Raw(events=events())]), config="careful", mode=mode)
    with pytest.raises(httpx2.RemoteProtocolError) if mode == "observe" else nullcontext():
        reply = httpx2.post(f"{url}/chat/completions", json=BODY | {"stream": True})
        assert '"error"' in reply.text and "a stream ends in an error" in caplog.text
    assert metric(url, "editact_unjudged_total", cause="broken_stream") == 1
