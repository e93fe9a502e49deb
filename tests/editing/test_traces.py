"""Spans, as the real SDK exports them over OTLP to a receiver on loopback."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from editact.core.tracing import CONTENT_VARIABLE
from editact.records import read_events
from editact.records.reader import runs_in
from editact.testing import verdict
from tests.helpers import EDITACT, TOOLS, completion, refusal
from tests.integrations.http.clients import REJECTED, REVISED, ask, client_for

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
PROGRAM = """
import json, sys
from openai import OpenAI
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from editact import flush, wrap

url, settings, tools = json.loads(sys.argv[1])
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
client = wrap(OpenAI(base_url=url, api_key="k"), **settings)
with trace.get_tracer("agent").start_as_current_span("agent"):
    asked = [{"role": "user", "content": "Fix it."}]
    client.chat.completions.create(model="actor", messages=asked, tools=tools)
flush()
"""


@pytest.fixture
def receiver(monkeypatch):
    spans = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            for group in ExportTraceServiceRequest.FromString(body).resource_spans:
                service = _attributes(group.resource)["service.name"]
                spans.extend(_read(s, service) for scope in group.scope_spans for s in scope.spans)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield spans
        server.shutdown()


def _attributes(holder):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


def _read(span, service):
    ids = {"id": span.span_id, "parent": span.parent_span_id, "trace": span.trace_id}
    return SimpleNamespace(
        name=span.name,
        service=service,
        failed=span.status.code == span.status.STATUS_CODE_ERROR,
        attributes=_attributes(span),
        whole=str(span),
        **{name: value.hex() for name, value in ids.items()},
    )


def parents(spans):
    names = {span.id: span.name for span in spans}
    return {span.name: names.get(span.parent, span.parent) for span in spans}


@pytest.fixture
def server(serve):
    judged = completion(verdict("noisy", "EVIDENCE"), prompt_tokens=70, completion_tokens=5)
    return serve(actor=[REJECTED], judge=[judged], reviser=[REVISED])


def through_the_proxy(server, folder, **variables):
    (config := folder / "config.yaml").write_text(json.dumps(server.settings))
    command = [EDITACT, "serve", "--upstream", server.url, "--port=0", "--config", config]
    options = {"stderr": subprocess.PIPE, "text": True, "env": os.environ | variables}
    with subprocess.Popen([*command, "--log", folder / "log"], **options) as process:
        try:
            headers = {"traceparent": f"00-{TRACE}-{CALLER}-01", "X-EditAct-Conversation": "t-1"}
            client = client_for("chat", process.stderr.readline().split()[1])
            ask(client, "chat", extra_headers=headers)
        finally:
            process.terminate()


def test_the_proxy_traces_under_its_caller_with_no_content(receiver, server, tmp_path):
    through_the_proxy(server, tmp_path, OTEL_SERVICE_NAME="gateway")
    assert parents(receiver) == {
        "editact.review": CALLER,
        "editact.judge": "editact.review",
        "chat judge": "editact.judge",
        "editact.revise": "editact.review",
        "chat reviser": "editact.revise",
    }
    assert {(span.trace, span.service) for span in receiver} == {(TRACE, "gateway")}
    found = {span.name: span.attributes for span in receiver}
    assert found["editact.review"].items() >= {
        ("gen_ai.conversation.id", "t-1"),
        ("editact.intervention", "rewrite"),
    }
    assert found["chat judge"]["gen_ai.usage.input_tokens"] == 70
    assert found["chat judge"]["gen_ai.operation.name"] == "chat"
    whole = "".join(span.whole for span in receiver)
    assert not [
        text for text in ("WRONG", "Fix it", "EVIDENCE", "look", "client-key") if text in whole
    ]
    assert TRACE in server.requests("judge")[0].headers["traceparent"]
    *_, event = read_events(runs_in(tmp_path / "log")[0])
    assert event.decision.trace_id == TRACE


def test_content_is_sent_when_asked_for(receiver, server, tmp_path):
    through_the_proxy(server, tmp_path, **{CONTENT_VARIABLE: "true"})
    found = {span.name: span.attributes for span in receiver}
    assert "rm WRONG" in found["editact.review"]["editact.proposal"]
    (reply,) = json.loads(found["chat reviser"]["gen_ai.output.messages"])
    assert (reply["finish_reason"], reply["parts"][-1]["arguments"]) == (
        "tool_call",
        {"command": "ls"},
    )


@pytest.mark.parametrize(
    "variables", [{"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_EXPORTER": "none"}]
)
def test_the_standard_switches_turn_traces_off(receiver, server, tmp_path, variables):
    through_the_proxy(server, tmp_path, **variables)
    assert server.requests("reviser") and not receiver


def test_a_failed_judge_is_an_error_with_no_text(receiver, serve, tmp_path):
    through_the_proxy(serve(actor=[REJECTED], judge=lambda _: refusal("SECRET")), tmp_path)
    assert len(receiver) == 3 and all(s.failed and "SECRET" not in s.whole for s in receiver)


@pytest.mark.parametrize("mode", ["edit", "observe"])
def test_a_wrapped_client_uses_the_programs_own_provider_and_span(receiver, server, mode):
    given = json.dumps([server.url, server.settings | {"mode": mode}, TOOLS])
    subprocess.run([sys.executable, "-c", PROGRAM, given], check=True)
    assert parents(receiver)["editact.review"] == "agent"
    assert [span.name for span in receiver].count("chat judge") == 1
