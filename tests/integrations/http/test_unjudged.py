"""Every reply that goes by with no review is counted by its cause."""

import httpx2
import pytest

from editact.testing import Raw, say, verdict
from tests.helpers import completion, eventually, refusal
from tests.integrations.http.clients import ASKED, REJECTED
from tests.scripted import cli

CHAT = {"model": "actor"} | ASKED["chat"]
SIGNED = {"authorization": "AWS4-HMAC-SHA256 Credential=made-up"}
CASES = {
    "no_call": (say("Done."), {}),
    "no_tools": (say("Done."), {"json": CHAT | {"tools": []}}),
    "incomplete_reply": (completion(REJECTED, "length"), {}),
    "unreadable_reply": (Raw(b"<html>"), {}),
    "unreadable_request": (REJECTED, {"json": CHAT | {"messages": [7]}}),
    "broken_stream": (Raw(events=[b"{"]), {"json": CHAT | {"tools": []}}),
    "unknown_route": (REJECTED, {"route": "/models/m:generateContent"}),
    "signed_request": (REJECTED, {"headers": SIGNED}),
}


def post(url, route="/chat/completions", json=CHAT, headers=None):
    return httpx2.post(url + route, json=json, headers=headers)


@pytest.mark.parametrize("cause", CASES)
def test_it_is_in_the_metrics_the_log_and_one_warning(serve, proxy, tmp_path, caplog, cause):
    reply, asked = CASES[cause]
    server = serve(actor=[reply, reply])
    url = proxy(server, log=tmp_path)
    assert [post(url, **asked).status_code for _ in range(2)] == [200, 200]
    metrics = url.replace("/v1", "/metrics")
    eventually(lambda: f'unjudged_total{{cause="{cause}"}} 2' in httpx2.get(metrics).text)
    assert f"2 x {cause}" in cli("show", tmp_path).stdout
    assert len(caplog.messages) == (cause != "no_call") and len(server.requests()) == 2


def test_a_side_request_is_skipped_on_request(serve, proxy, tmp_path):
    server = serve(actor=[say("A title."), say("Done."), verdict("critical")])
    url = proxy(server, "claude-code", log=tmp_path)
    labels = [
        post(url, json=CHAT | each).headers["x-editact-label"] for each in ({"tools": []}, {})
    ]
    assert labels == ["unjudged", "critical"] and "1 x side_request" in cli("show", tmp_path).stdout


def test_the_proxy_is_not_ready_while_its_judge_fails(serve, proxy):
    server = serve(actor=lambda _: REJECTED, judge=[refusal("no", 404), verdict("critical")])
    url = proxy(server, judge={"model": "judge"}, breaker={"failures": 1, "pause_sec": 600})
    statuses = lambda: [httpx2.get(url[:-2] + each).status_code for each in ("health", "ready")]  # noqa: E731
    assert statuses() == [200, 200]
    post(url)
    assert statuses() == [200, 503]
    post(url, headers={"authorization": "Bearer another-key"})
    assert statuses() == [200, 200]
