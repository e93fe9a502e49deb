"""A server in a process of its own that answers at once, for measuring overhead.

It looks only at the start of a request, so that its own work stays out of the figures. A path
that begins with the name of a turn, as /bash/v1 does, gets that turn. One that begins with the name
of an API gets a stream in that API, and one such as /bash-messages/v1 gets that turn in that API.
"""

import contextlib
import json
import mmap
import multiprocessing
import socketserver
import threading

from editact import Message, ToolCall
from editact.apis import APIS
from editact.apis.anthropic.convert import to_anthropic
from editact.apis.chat.stream import chunks_of
from editact.apis.responses.convert import to_responses
from editact.testing import call, verdict

THOUGHT = "I will read the next part of the file. " * 25
TURNS = {
    "actor": call("read", {"part": 1}, THOUGHT),
    "judge": verdict("critical", "Needed."),
    "execute_bash": call("execute_bash", {"command": "ls /"}, "I look around."),
    "bash": Message.of(
        "assistant", "I look around.", [ToolCall.of("bash", {"command": "ls /"}, "call_ls")]
    ).chat,
}


def request_in(api, tool, history):
    """Return the fields of a request that offers one tool, after a history of `Message`s."""
    function = {"name": tool, "parameters": (schema := {"type": "object"})}
    if api == "responses":
        items = [item for message in history for item in to_responses(message)]
        return {"tools": [{"type": "function", **function}], "input": items}
    if api == "messages":
        turns = list(map(to_anthropic, history))
        return {"tools": [{"name": tool, "input_schema": schema}], "messages": turns}
    chats = [message.chat for message in history]
    return {"tools": [{"type": "function", "function": function}], "messages": chats}


def _completion(model):
    choice = {"index": 0, "message": TURNS[model], "finish_reason": "stop"}
    usage = {"prompt_tokens": 10**6, "completion_tokens": 200, "total_tokens": 10**6 + 200}
    whole = {"id": "x", "object": "chat.completion", "created": 1, "model": model}
    return whole | {"choices": [choice], "usage": usage}


def _reply(kind, body):
    head = b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n"
    return head % (kind, len(body)) + body


REPLIES = {m: _reply(b"application/json", json.dumps(_completion(m)).encode()) for m in TURNS}
EVENTS = [*map(json.dumps, chunks_of(_completion("actor"), with_usage=True)), "[DONE]"]
STREAM = _reply(b"text/event-stream", "".join(f"data: {event}\n\n" for event in EVENTS).encode())
_SAID = {"type": "output_text", "text": THOUGHT}
_ITEM = {"type": "message", "id": "m", "role": "assistant", "content": [_SAID]}
for _name, _whole in {
    "chat": _completion("actor"),
    "responses": {"id": "x", "output": [_ITEM]},
    "messages": {"content": [_SAID | {"type": "text"}], "stop_reason": "end_turn"},
}.items():
    _events = (event.encoded() for event in APIS[_name].events(_whole))
    REPLIES[_name] = _reply(b"text/event-stream", b"".join(_events))
_BASH, _USAGE = Message.from_chat(TURNS["bash"]), {"usage": {"input_tokens": 10**6}}
for _name, _whole in {
    "chat": _completion("bash"),
    "responses": {"output": [{"type": "message"} | item for item in to_responses(_BASH)]} | _USAGE,
    "messages": to_anthropic(_BASH) | {"stop_reason": "tool_use"} | _USAGE,
}.items():
    REPLIES[f"bash-{_name}"] = _reply(b"application/json", json.dumps(_whole).encode())


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        body, size, path = memoryview(mmap.mmap(-1, 2**26)), 0, ""
        while line := self.rfile.readline():
            if line.startswith((b"POST", b"GET")):
                size, path = 0, line.decode().split("/")[1]
            elif line.lower().startswith(b"content-length:"):
                size = int(line[15:])
            elif line == b"\r\n":
                self.rfile.readinto(body[:size])
                self._answer(bytes(body[: min(size, 60)]), path)

    def _answer(self, start, path):
        if b'"stream"' not in start:
            self.wfile.write(
                REPLIES.get(path) or REPLIES["judge" if b'"judge"' in start else "actor"]
            )
            return
        self.wfile.write(STREAM[:-20])
        self.server.all_open.wait()
        self.wfile.write(STREAM[-20:])


class _Server(socketserver.ThreadingTCPServer):
    request_queue_size = 2048


@contextlib.contextmanager
def instant_server(streams_at_once=1):
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.all_open = threading.Barrier(streams_at_once, timeout=60)
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/v1"
        finally:
            process.kill()
