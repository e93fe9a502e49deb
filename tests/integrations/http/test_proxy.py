"""The proxy as a service."""

import asyncio
import gzip
import json
import signal
import socket
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import aiohttp
import anthropic
import httpx2
import openai
import pytest

from editact.config.loading import load_settings
from editact.core.concurrency import in_background
from editact.integrations.http.proxy import server as server_module
from editact.integrations.http.proxy import upstream as upstream_module
from editact.integrations.http.proxy.app import App
from editact.integrations.http.proxy.forward import MAX_BODY_BYTES
from editact.io.archives import zstd
from editact.testing import Raw, say, verdict
from tests import upstreams
from tests.helpers import EDITACT, eventually
from tests.integrations.http.clients import (
    ASKED,
    PATHS,
    REJECTED,
    REVISED,
    ROUTES,
    ask,
    client_for,
    metric,
    turn_in,
)
from tests.processes import editact
from tests.upstreams import spoken

BODY = json.dumps({"model": "actor"} | ASKED["chat"]).encode()
SDK_ERRORS = (openai.APIStatusError, anthropic.APIStatusError)


def raw_request(url, head, body=b""):
    connection = socket.create_connection((urlsplit(url).hostname, urlsplit(url).port), timeout=60)
    connection.sendall(head.encode() + b"\r\nHost: x\r\n\r\n" + body)
    return connection


@pytest.mark.parametrize("route", ROUTES)
def test_with_no_world_model_the_upstream_judges_under_the_clients_key(serve, proxy, route):
    server = serve(actor=[spoken(REJECTED), verdict("noisy"), REVISED])
    url = proxy(server)
    assert turn_in(route, ask(client_for(route, url), route).final)[0] == REVISED["content"]
    assert [r.headers["authorization"] for r in server.requests()[1:]] == ["Bearer client-key"] * 2
    assert metric(url, "editact_decisions_total", label="noisy", intervention="rewrite") == 1
    assert metric(url, "editact_tokens_total", role="judge", kind="prompt") > 0
    assert (
        eventually(lambda: metric(url, "editact_requests_total", route=PATHS[route], status="200"))
        == 1
    )


@pytest.mark.parametrize("route", ROUTES)
def test_the_clients_key_and_the_token_each_go_to_one_place(serve, proxy, route, tmp_path):
    upstream, world = serve(actor=[spoken(REJECTED)]), serve(judge=[verdict("critical")])
    judge = world.settings["judge"] | {"api_key": "world-key"}
    url = proxy(upstream, token="proxy-token", judge=judge, log=tmp_path)
    with pytest.raises(SDK_ERRORS, match="X-EditAct-Token") as raised:
        ask(client_for(route, url, default_headers={"X-EditAct-Token": "wrong"}), route)
    assert raised.value.status_code == 401 and not upstream.requests()
    assert (raised.value.response.json().get("type") == "error") is (route == "messages")

    ask(client_for(route, url, default_headers={"X-EditAct-Token": "proxy-token"}), route)
    stored = "".join(file.read_text() for file in tmp_path.glob("*/*"))
    for seen, keys in (
        (upstream.requests(), ["client-key"]),
        (world.requests(), ["world-key"]),
        (stored, []),
    ):
        assert [
            key for key in ("client-key", "world-key", "proxy-token") if key in str(seen)
        ] == keys
    assert [httpx2.get(url.replace("/v1", p)).status_code for p in ("/health", "/metrics")] == [
        200,
        401,
    ]


def test_other_routes_pass_through_but_nothing_outside_v1(serve, proxy):
    server = serve(actor=[Raw({"input_tokens": 7})])
    url = proxy(server)
    assert [model.id for model in client_for("chat", url).models.list()] == ["actor"]
    reply = httpx2.post(
        f"{url}/messages/count_tokens?beta=a%20b", content=BODY, headers={"Anthropic-Beta": "x"}
    )
    (sent,) = server.requests()
    assert (reply.json(), sent.path) == (
        {"input_tokens": 7},
        "/v1/messages/count_tokens?beta=a%20b",
    )
    assert sent.headers["anthropic-beta"] == "x"
    for path in ("/v1/%2e%2e/admin", "/admin", "/v1x"):
        with raw_request(url, f"GET {path} HTTP/1.1\r\nConnection: close") as connection:
            assert b"only paths under /v1" in connection.makefile("rb").read()


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"model": "actor", "messages": 1}'])
def test_a_request_that_cannot_be_read_is_left_to_the_upstream(serve, proxy, body):
    server = serve(actor=[Raw({"error": "bad"}, 400)])
    reply = httpx2.post(f"{proxy(server)}/chat/completions", content=body)
    assert reply.status_code == 400 and "editact" not in reply.text


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [("zstd", zstd.compress), ("gzip", gzip.compress), ("deflate", zlib.compress)],
)
def test_a_compressed_body_is_decoded_within_the_limit(serve, proxy, encoding, pack):
    server = serve(actor=[REJECTED, verdict("critical")])
    url, headers = f"{proxy(server)}/chat/completions", {"Content-Encoding": encoding}
    reply = httpx2.post(url, content=pack(BODY), headers=headers)
    assert (reply.headers["x-editact-label"], reply.headers["x-editact-intervention"]) == (
        "critical",
        "none",
    )
    assert (
        server.requests()[0].content == BODY
        and "content-encoding" not in server.requests()[0].headers
    )
    assert (
        httpx2.post(url, content=pack(b" " * (MAX_BODY_BYTES + 1)), headers=headers).status_code
        == 413
    )
    assert httpx2.post(url, content=b"not packed", headers=headers).status_code == 400


def test_a_body_over_the_limit_is_refused_before_it_is_sent(serve, proxy):
    head = f"POST /v1/messages HTTP/1.1\r\nContent-Length: {MAX_BODY_BYTES + 1}"
    with raw_request(proxy(serve()), head) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize(
    "header",
    ["Connection: Upgrade\r\nUpgrade: h2c", f"Cookie: {'a' * 20_000}", "Expect: 100-continue"],
    ids=["offer of HTTP/2", "long header", "expectation"],
)
def test_a_request_with_an_unusual_head_is_reviewed_whole(serve, proxy, header):
    server, expects = serve(actor=[REJECTED, verdict("critical")]), "Expect" in header
    head = f"POST /v1/chat/completions HTTP/1.1\r\nContent-Length: {len(BODY)}\r\n{header}"
    with raw_request(proxy(server), head, b"" if expects else BODY) as connection:
        if expects:
            assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
            connection.sendall(BODY)
        assert b"x-editact-label: critical" in connection.recv(4096)
    assert server.requests()[0].content == BODY


def test_a_stream_to_a_client_of_http_1_0_ends_with_its_connection(serve, proxy):
    body = json.dumps(json.loads(BODY) | {"stream": True}).encode()
    head = "POST /v1/chat/completions HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: "
    with raw_request(proxy(serve(actor=[say("Hi.")])), f"{head}{len(body)}", body) as connection:
        connection.settimeout(20)
        assert connection.makefile("rb").read().endswith(b"[DONE]\n\n")


def test_a_reply_outlives_a_header_that_cannot_be_sent_on(serve, proxy):
    reply = Raw({"choices": []}, headers={"x-odd": "a\x01b", "x-plain": "a\tb"})
    got = httpx2.post(f"{proxy(serve(actor=[reply]))}/chat/completions", content=BODY)
    assert got.json() == {"choices": []}
    assert (got.headers.get("x-odd"), got.headers["x-plain"]) == (None, "a\tb")


def test_a_malformed_request_is_refused_and_its_key_is_not_logged(serve, proxy, caplog):
    head = "POST /v1/messages HTTP/1.1\r\nX-Api-Key: client-key\0"
    with raw_request(proxy(serve()), head) as connection:
        assert b" 400 " in connection.recv(13)
    assert "client-key" not in caplog.text


@pytest.mark.parametrize(("is_sent", "status"), [(True, b" 200 "), (False, b" 503 ")])
def test_at_shutdown_a_body_may_go_on_arriving_for_a_while(serve, monkeypatch, is_sent, status):
    monkeypatch.setattr(server_module, "SHUTDOWN_GRACE_SEC", 60 if is_sent else 0)
    app = App(serve(actor=[REJECTED]).url, load_settings("careful"))
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    head = f"POST /v1/chat/completions HTTP/1.1\r\nContent-Length: {len(BODY)}"
    with ThreadPoolExecutor() as pool, ExitStack() as running:
        running.enter_context(server_module.serving(app, listener))
        with raw_request(url, head, BODY[:9]) as connection:
            eventually(lambda: metric(url, "editact_requests_in_flight"))
            stopping = pool.submit(running.close)
            eventually(lambda: app.forwarder.is_closing)
            connection.sendall(BODY[9:] * is_sent)
            reply = connection.makefile("rb").read()
        stopping.result()
    assert status in reply[:13] and b"Connection: close" in reply


def test_a_lone_surrogate_survives_an_edit(serve, proxy, tmp_path):
    server = serve(actor=[REJECTED, verdict("noisy"), REVISED | {"content": "half \ud83d"}])
    reply = httpx2.post(
        f"{proxy(server, log=tmp_path)}/chat/completions", content=BODY.replace(b"Fix", rb"\ud83d")
    )
    assert reply.json()["choices"][0]["message"]["content"] == "half \ud83d"


@pytest.mark.parametrize("route", ROUTES)
def test_a_dead_upstream_is_a_502_in_the_clients_protocol(proxy, dead_url, route):
    with pytest.raises(SDK_ERRORS, match="editact: no answer from") as raised:
        ask(client_for(route, proxy(dead_url)), route, stream=True)
    assert raised.value.status_code == 502


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("waiting_for", range(3), ids=["actor", "judge", "reviser"])
def test_a_client_that_hangs_up_cancels_the_call_in_progress(serve, proxy, waiting_for, stream):
    server = serve(actor=[REJECTED], judge=[verdict("noisy")])
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        urls = [server.url] * 3
        urls[waiting_for] = f"http://127.0.0.1:{silent.getsockname()[1]}/v1"
        url = proxy(
            urls[0],
            **{
                r: {"model": r, "base_url": u}
                for r, u in zip(("judge", "reviser"), urls[1:], strict=True)
            },
        )
        body = json.dumps(json.loads(BODY) | {"stream": stream}).encode()
        with raw_request(
            url, f"POST /v1/chat/completions HTTP/1.1\r\nContent-Length: {len(body)}", body
        ):
            called, _ = silent.accept()
            called.settimeout(60)
            assert called.recv(4) == b"POST"
        with called:
            while called.recv(65536):  # It ends only when the proxy closes its end.
                pass
    eventually(lambda: metric(url, "editact_requests_in_flight") == 0)


@pytest.mark.parametrize("label", ["critical", "noisy"])
@pytest.mark.parametrize(
    ("route", "sign"),
    [("chat", '"delta":{}'), ("responses", "response.in_progress"), ("messages", "ping")],
)
def test_a_held_stream_shows_real_events_and_stays_readable(
    serve, proxy, gate, monkeypatch, route, sign, label
):
    monkeypatch.setattr("editact.integrations.http.proxy.forward.KEEPALIVE_SEC", 0.02)
    server = serve(
        actor=spoken(REJECTED),
        judge=lambda _: verdict(label if gate.wait(60) else "?"),
        reviser=lambda _: REVISED,
    )
    url = proxy(server, **{role: server.settings[role] for role in ("judge", "reviser")})
    with ThreadPoolExecutor() as pool:
        by_sdk = pool.submit(ask, client_for(route, url), route, stream=True)
        eventually(lambda: server.requests("judge"))
        with httpx2.stream(
            "POST", url + PATHS[route], json={"model": "actor", "stream": True} | ASKED[route]
        ) as raw:
            lines, early = raw.iter_lines(), ""
            while early.count(sign) < 4:
                early += next(lines)
            gate.set()
    assert "WRONG" not in early
    assert (
        turn_in(route, by_sdk.result().final)[0]
        == (REVISED if label == "noisy" else REJECTED)["content"]
    )


def test_copies_share_nothing_that_a_request_needs(serve, proxy):
    server = serve(actor=[spoken(REJECTED), verdict("noisy"), REVISED, spoken(say("Done."))])
    first = ask(client_for("responses", proxy(server)), "responses").final
    output = {
        "type": "function_call_output",
        "call_id": first["output"][-1]["call_id"],
        "output": "a",
    }
    ask(
        client_for("responses", proxy(server)),
        "responses",
        previous_response_id=first["id"],
        input=[output],
    )
    assert len(server.requests()[-1].body["input"]) == 4


def test_on_error_raise_is_an_error_that_clients_do_not_retry(serve, proxy):
    server = serve(actor=[REJECTED, "nonsense"])
    with pytest.raises(openai.InternalServerError, match="the judge failed"):
        ask(client_for("chat", proxy(server, on_error="raise")).with_options(max_retries=2), "chat")
    assert len(server.requests()) == 2


def test_the_command_serves_on_loopback_and_finishes_its_work_before_it_stops(
    serve, gate, tmp_path
):
    def slowly(_):
        return Raw(upstreams.message_of(REJECTED)) if gate.wait(60) else ""

    server = serve(actor=[slowly, verdict("noisy")])
    command = [
        EDITACT,
        "serve",
        "--upstream",
        server.url,
        "--port=0",
        "--mode=observe",
        f"--log={tmp_path}/log",
    ]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process,
        ThreadPoolExecutor() as pool,
    ):
        url = process.stderr.readline().split()[1]
        asking = pool.submit(ask, client_for("messages", url), "messages")
        eventually(server.requests)
        process.send_signal(signal.SIGTERM)
        eventually(lambda: socket.socket().connect_ex(("127.0.0.1", urlsplit(url).port)))
        gate.set()
        assert (
            url.startswith("http://127.0.0.1:")
            and asking.result().final["stop_reason"] == "tool_use"
        )
        assert (process.stderr.read(), process.wait()) == ("", 0)
    assert "noisy 1 (100%)" in editact("show", tmp_path / "log").stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host=0.0.0.0"], "set EDITACT_TOKEN"),
        (["--port=TAKEN"], "cannot listen"),
        (["--upstream=localhost"], "--upstream: must be a URL"),
    ],
)
def test_the_command_refuses_bad_input_in_one_line(serve, flags, cause):
    server = serve()
    flags = [flag.replace("TAKEN", str(urlsplit(server.url).port)) for flag in flags]
    done = editact("serve", "--upstream", server.url, *flags)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and cause in done.stderr


@pytest.mark.parametrize("replays", [False, True], ids=["by-previous-id", "replayed"])
def test_an_edit_in_a_stream_that_had_already_begun_survives_too(
    serve, proxy, gate, monkeypatch, replays
):
    monkeypatch.setattr("editact.integrations.http.proxy.forward.KEEPALIVE_SEC", 0.02)
    server = serve(
        actor=[
            spoken(REJECTED),
            lambda _: verdict("noisy" * gate.wait(60)),
            REVISED,
            spoken(say("Done.")),
        ]
    )
    asked = {"model": "actor", "stream": True} | ASKED["responses"]
    for event in client_for("responses", proxy(server)).responses.create(**asked):
        gate.set()
        first = event.to_dict().get("response")
    output = {
        "type": "function_call_output",
        "call_id": first["output"][-1]["call_id"],
        "output": "a",
    }
    follow_up = (
        {"input": [*asked["input"], *first["output"], output]}
        if replays
        else {"input": [output], "previous_response_id": first["id"]}
    )
    ask(client_for("responses", proxy(server)), "responses", **follow_up)
    sent = server.requests()[-1].body
    _, said, made, result = sent["input"]
    assert first["id"] == "resp_1" and "previous_response_id" not in sent and "id" not in said
    assert made["call_id"] == result["call_id"] and len(made["call_id"]) < 40


async def test_shutdown_closes_every_session_and_a_late_request_opens_none(serve, monkeypatch):
    sessions, open_session = [], upstream_module._session

    def tracked():
        sessions.append(open_session())
        return sessions[-1]

    monkeypatch.setattr(upstream_module, "_session", tracked)
    upstream, url = upstream_module.Upstream(), serve(actor=["a", "b"]).url + "/chat/completions"

    def post_in_background():
        return asyncio.wrap_future(in_background(upstream.post_as([], url, BODY)))

    await asyncio.gather(upstream.post_as([], url, BODY), post_in_background())
    await upstream.close()
    with pytest.raises(aiohttp.ClientError, match="shut down"):
        await post_in_background()
    assert [session.closed for session in sessions] == [True, True]
