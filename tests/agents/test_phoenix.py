"""Spans, as Arize Phoenix receives and shows them. `make agents` runs this."""

import contextlib
import subprocess

import httpx2
import pytest

from editact.core.tracing import CONTENT_VARIABLE
from tests.editing.test_traces import CALLER, TRACE, server, through_the_proxy
from tests.helpers import ROOT, eventually

__all__ = ["server"]

pytestmark = pytest.mark.agents

PHOENIX = "http://127.0.0.1:6006"
CLIENT = httpx2.Client(base_url=PHOENIX)


def fetched(path):
    with contextlib.suppress(httpx2.HTTPError):
        return CLIENT.get(path).raise_for_status().json()
    return {"data": []}


@pytest.fixture
def phoenix(tmp_path):
    (home := tmp_path / "home").mkdir()
    environment = {
        "HOME": str(home),
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    }
    command = [ROOT / ".venv/phoenix/bin/phoenix", "serve"]
    with subprocess.Popen(command, env=environment) as program:
        try:
            eventually(lambda: program.poll() is not None or fetched("/v1/projects")["data"], 240)
            assert program.poll() is None
            yield
        finally:
            program.kill()


def test_phoenix_shows_a_review_under_its_caller_with_its_model_calls(phoenix, server, tmp_path):
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": PHOENIX, CONTENT_VARIABLE: "true"}
    through_the_proxy(server, tmp_path, **variables)
    eventually(lambda: len(fetched("/v1/projects/default/spans")["data"]) == 5, 60)
    spans = {span["name"]: span for span in fetched("/v1/projects/default/spans")["data"]}
    assert {span["context"]["trace_id"] for span in spans.values()} == {TRACE}
    review, judge = spans["editact.review"], spans["chat judge"]
    assert review["parent_id"] == CALLER
    assert review["attributes"]["editact.intervention"] == "rewrite"
    assert judge["parent_id"] == spans["editact.judge"]["context"]["span_id"]
    assert judge["span_kind"] == "LLM"
    assert judge["attributes"]["llm.token_count.prompt"] == 70
    shown = [text for key, text in judge["attributes"].items() if key.startswith("llm.input_mess")]
    assert "rm WRONG" in str(shown)
