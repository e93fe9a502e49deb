"""A protocol that is added to the table, and nowhere else, works in `wrap` and in the proxy."""

import json

import httpx2
import pytest

from editact import Editor, Usage, wrap
from editact.formats.sse import Event
from editact.integrations.http.wire import WIRES
from editact.integrations.http.wire.base import ChatRequest, Wire
from editact.testing import Raw, verdict
from tests.helpers import TOOLS
from tests.integrations.http.clients import REJECTED, REVISED, client_for

REQUEST = {"model": "actor", "prompt": "Fix it."}


class ToyAssembler:
    done = False

    def add(self, event):
        self.whole, self.done = json.loads(event), True

    def reply(self):
        return self.whole


class ToyWire(Wire):
    route = "/toy"
    assembler = ToyAssembler

    def parse_request(self, request):
        return ChatRequest([{"role": "user", "content": request["prompt"]}], TOOLS, None, False)

    def proposals(self, request, reply):
        return {0: reply["turn"]}

    def usage(self, reply):
        return Usage()

    def replace_turn(self, request, reply, position, turn, started):
        return {"turn": turn}

    def events(self, reply):
        yield Event("", json.dumps(reply).encode())

    def error(self, status, message):
        return {"toy_error": status}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(WIRES, ToyWire.route, ToyWire())


@pytest.mark.parametrize("reply", [Raw({"turn": REJECTED}), Raw(events=[{"turn": REJECTED}])])
def test_the_proxy_edits_its_plain_and_streamed_turns(serve, proxy, reply):
    url = proxy(serve(actor=[reply, verdict("noisy"), REVISED]))
    text = httpx2.post(f"{url}/toy", json=REQUEST).text
    assert "I should look" in text and "WRONG" not in text


def test_the_proxy_writes_its_errors(proxy, dead_url):
    assert httpx2.post(f"{proxy(dead_url)}/toy", json=REQUEST).json() == {"toy_error": 502}


def test_wrap_edits_its_turns(serve):
    server = serve(actor=[Raw({"turn": REJECTED})], judge=[verdict("noisy")], reviser=[REVISED])
    client = wrap(client_for("chat", server.url), Editor(**server.settings))
    reply = client.post("/toy", cast_to=object, body=REQUEST)
    assert reply["turn"]["content"] == REVISED["content"]
