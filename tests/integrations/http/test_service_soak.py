"""The proxy's image, and two copies under long traffic. `make soak` runs them."""

import asyncio
import os
import re
import ssl
import subprocess
import threading
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path

import aiohttp
import docker
import httpx2
import pytest

from editact.records.index import INDEX_FILE, read_index
from editact.records.totals import conversations_in
from editact.rollout.assignment import arm_of
from editact.rollout.effect import effect_of
from editact.sandbox.images import ensure_image
from tests.helpers import EDITACT, ROOT, bash, eventually, result
from tests.integrations.http.clients import ASKED, USER

pytestmark = [pytest.mark.soak, pytest.mark.timeout(3600)]

CONVERSATIONS, TURNS, AT_ONCE, SHARE = 20_000, 2, 8, 0.5
# The first copy is killed once so many conversations have begun.
KILLS = (2_000, 9_000, 16_000)
BODY = {"model": "actor"} | ASKED["chat"]


class Copy:
    """A proxy in a process of its own."""

    def __init__(self, upstream, config):
        self.command = [EDITACT, "serve", "--upstream", upstream, "--config", config, "--port=0"]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, stderr=subprocess.PIPE, text=True)
        self.url = self.process.stderr.readline().split()[1].removesuffix("/v1")
        # Its warnings would otherwise fill the pipe, and block it.
        threading.Thread(target=self.process.stderr.read, daemon=True).start()

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1000


class Traffic:
    """Clients that change copies at each request, and try the other if one gives no answer."""

    def __init__(self, copies):
        self.copies, self.numbers = copies, iter(range(CONVERSATIONS))
        self.unanswered, self.memory = Counter(), []

    async def run(self):
        async with aiohttp.ClientSession(raise_for_status=True) as self.session:
            await asyncio.gather(*(self.client() for _ in range(AT_ONCE)))

    async def client(self):
        for number in self.numbers:
            if number in KILLS:
                self.copies[0].kill()
                await asyncio.to_thread(self.copies[0].start)
            if number % 1000 == 999:
                self.memory.append(self.copies[1].megabytes)
            name, history = f"ticket-{number}", [{"role": "user", "content": "Hi."}]
            for step in range(TURNS):
                sent = BODY | {"messages": history}
                reply = await self.post(number + step, "v1/chat/completions", name, sent)
                turn = reply["choices"][0]["message"]
                history = [*history, turn, result(turn, f"result {number}")]
            outcome = {"conversation_id": name, "reward": number % 2}
            await self.post(number, "editact/outcomes", name, outcome)

    async def post(self, first, route, name, body):
        options = {"json": body, "headers": {"X-EditAct-Conversation": name}}
        for copy in (self.copies[first % 2], self.copies[1]):
            try:
                async with self.session.post(f"{copy.url}/{route}", **options) as reply:
                    return await reply.json()
            except aiohttp.ClientConnectorError:  # Nothing was sent.
                continue
            except (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError):
                self.unanswered[name] += 1
        raise AssertionError("the copy that is never killed gave no answer")


@pytest.fixture
def upstream(monkeypatch):
    """The benchmarks' server, since the tests' own keeps every request."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from instant import instant_server

    with instant_server() as url:
        yield url.replace("/v1", "/bash/v1")


def test_two_copies_and_a_kill_lose_and_double_nothing_acknowledged(upstream, tmp_path):
    log, config = tmp_path / "log", tmp_path / "config.yaml"
    config.write_text(f"{{judge: {{kind: checks}}, rollout: {SHARE}, log: {log}}}")
    traffic = Traffic([Copy(upstream, config), Copy(upstream, config)])
    try:
        asyncio.run(traffic.run())
    finally:
        for copy in traffic.copies:
            copy.kill()

    contents = read_index(log)
    logged = conversations_in(contents)
    print(f"\nunanswered: {traffic.unanswered.total()}; MB: {[round(m) for m in traffic.memory]}")
    assert len(logged) == CONVERSATIONS and traffic.unanswered
    assert len(contents.errors) <= traffic.unanswered.total()
    for each in logged:
        # A request that got no answer may have been stored before the kill, and is sent again.
        assert 0 <= each.total.steps - TURNS + each.outcome.repeats <= traffic.unanswered[each.name]
        assert each.total.steps >= TURNS and each.reward == int(each.name[-1]) % 2
        assert {run.arm for run in each.runs} - {""} == {arm_of(each.name, SHARE, 1)}
    assert max(traffic.memory[-3:]) < 1.1 * max(traffic.memory[-9:-6])
    (log / INDEX_FILE).unlink()
    assert effect_of(read_index(log)) == effect_of(contents)


@pytest.fixture
def image(tmp_path):
    """Build on the sandbox's image, which needs no registry, with this machine's certificates."""

    def build(*arguments):
        command = ["docker", "build", "--quiet", "--network=host", *map(str, arguments)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    engine, base = docker.from_env(), f"editact.local/base:{uuid.uuid4().hex}"
    (tmp_path / "trusted.pem").write_text(Path(ssl.get_default_verify_paths().cafile).read_text())
    (tmp_path / "Dockerfile").write_text(
        f"FROM {ensure_image(engine, None).tags[0]}\nCOPY trusted.pem /\n"
        f"ENV PIP_CERT=/trusted.pem PIP_INDEX_URL={os.environ.get('PIP_INDEX_URL', '')}"
    )
    build("--tag", base, tmp_path)
    yield (built := build("--build-arg", f"BASE={base}", ROOT))
    engine.images.remove(built, force=True)
    with suppress(docker.errors.ImageNotFound):
        engine.images.remove(base)


def test_the_image_serves_logs_and_stops_cleanly(image, serve):
    server, engine = serve(actor=lambda _: bash("ls")), docker.from_env()
    flags = ["--upstream", server.url, "--config", "careful", "--workers", "2"]
    with pytest.raises(docker.errors.ContainerError, match="set EDITACT_TOKEN"):
        engine.containers.run(image, flags, remove=True)

    token = uuid.uuid4().hex
    options = {"network_mode": "host", "environment": {"EDITACT_TOKEN": token}, "read_only": True}
    flags += ["--host", "127.0.0.1"]
    proxy = engine.containers.run(image, flags, detach=True, tmpfs={"/tmp": ""}, **options)
    try:
        check = engine.images.get(image).attrs["Config"]["Healthcheck"]["Test"][1:]
        eventually(lambda: proxy.exec_run(check).exit_code == 0, 180)
        headers = {"X-EditAct-Token": token, "X-EditAct-Conversation": "a"}
        with httpx2.Client(base_url="http://127.0.0.1:8400", headers=headers, timeout=60) as client:
            client.post("/v1/chat/completions", json=BODY | {"messages": USER}).raise_for_status()
            outcome = {"conversation_id": "a", "reward": 1}
            assert client.post("/editact/outcomes", json=outcome).json() == {"result": "new"}
        assert b"1 recorded, 0 missing" in proxy.exec_run("editact effect decisions").output
        assert proxy.exec_run("id -u").output == b"10001\n"
        proxy.stop()
        assert proxy.wait()["StatusCode"] == 0 and b"Traceback" not in proxy.logs()
    finally:
        proxy.remove(force=True, v=True)
