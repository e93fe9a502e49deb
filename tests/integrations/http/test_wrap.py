import asyncio
import gc
import gzip
import json
import subprocess
import sys

import httpx
import httpx2
import openai
import pydantic
import pytest

from editact import Editor, InputError, ReviewError, flush, wrap
from editact.integrations.http.exchange import Exchange
from editact.records import read_run
from editact.records.reader import runs_in
from editact.testing import Raw, say, verdict
from tests.helpers import completion, refusal
from tests.integrations.http.clients import ASKED, REJECTED, REVISED, USER, ask, client_for, turn_in
from tests.upstreams import spoken

CHAT, RESPONSES = ({"model": "actor"} | ASKED[route] for route in ("chat", "responses"))


class execute_bash(pydantic.BaseModel):
    command: str


class Answer(pydantic.BaseModel):
    value: int


def one_model(request):
    """Plays all three roles, as a client's own model does."""
    if b"<your_role>judge" in request.content:
        return spoken(verdict("noisy"))(request)
    return spoken(REVISED if b"<your_role>reviser" in request.content else REJECTED)(request)


@pytest.fixture
def server(serve):
    return serve(actor=one_model)


def command_in(completion):
    return json.loads(completion.choices[0].message.tool_calls[0].function.arguments)["command"]


def test_a_requests_bodies_are_freed_without_the_garbage_collector(server):
    client = wrap(client_for("chat", server.url), config="careful")
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) is Exchange for each in gc.get_objects())
        for _ in range(5):
            client.chat.completions.create(**CHAT)
        after = sum(type(each) is Exchange for each in gc.get_objects())
    finally:
        gc.enable()
    assert after - before <= 1  # The background loop may still hold the last.


def test_raw_streamed_and_parsed_calls_are_all_reviewed(server):
    client = wrap(client_for("chat", server.url))
    chat, strict = client.chat.completions, [openai.pydantic_function_tool(execute_bash)]
    raw = chat.with_raw_response.create(**CHAT)
    assert command_in(raw.parse()) == "ls" and "WRONG" not in raw.text and raw.elapsed
    with chat.with_streaming_response.create(**CHAT) as streaming:
        assert command_in(streaming.parse()) == "ls"
    assert command_in(client.with_options(timeout=9).chat.completions.create(**CHAT)) == "ls"
    parsed = chat.parse(**CHAT | {"tools": strict}, response_format=Answer).choices[0].message
    assert parsed.tool_calls[0].function.parsed_arguments == execute_bash(command="ls")
    response = client.responses.parse(**RESPONSES | {"tools": strict}, text_format=Answer)
    assert response.output[-1].parsed_arguments == execute_bash(command="ls")


async def test_the_async_clients_raw_streamed_and_parsed_calls_are_all_reviewed(server):
    client = wrap(openai.AsyncOpenAI(base_url=server.url, api_key="k"))
    chat = client.chat.completions
    assert command_in(await chat.create(**CHAT)) == "ls"
    assert command_in((await chat.with_raw_response.create(**CHAT)).parse()) == "ls"
    assert (
        command_in(
            await chat.parse(**CHAT | {"tools": [openai.pydantic_function_tool(execute_bash)]})
        )
        == "ls"
    )
    async with chat.stream(**CHAT) as stream:
        assert command_in(await stream.get_final_completion()) == "ls"
    assert (await client.responses.create(**RESPONSES)).output_text == REVISED["content"]
    async with client.responses.stream(**RESPONSES) as stream:
        assert (await stream.get_final_response()).output_text == REVISED["content"]


def test_the_result_is_a_real_client_and_the_original_is_left_as_it_was(server):
    original = client_for("chat", server.url)
    with wrap(wrap(original)) as client:
        assert type(client) is openai.OpenAI and [m.id for m in client.models.list()] == ["actor"]
        assert command_in(client.chat.completions.create(**CHAT)) == "ls"
    assert len(server.requests()) == 3
    del client
    gc.collect()
    assert command_in(original.chat.completions.create(**CHAT)) == "rm WRONG"


@pytest.mark.parametrize("library", [httpx2, httpx], ids=["httpx2", "httpx"])
def test_the_clients_own_model_is_reached_with_its_key_and_its_http_client(
    server, library, monkeypatch
):
    monkeypatch.setenv("ACTOR_API_KEY", "another-key")
    own = library.Client(headers={"X-Own": "1"})
    ask(
        wrap(client_for("chat", server.url, http_client=own), conversation_id="c"),
        "chat",
        stream=True,
    )
    seen = {(r.headers["authorization"], r.headers["x-own"]) for r in server.requests()}
    assert seen == {("Bearer client-key", "1")} and len(server.requests()) == 3


def test_a_world_model_elsewhere_never_gets_the_clients_key(server, serve, monkeypatch):
    world = serve(small=[verdict("critical")])
    monkeypatch.setenv("WM_MODEL", "small")
    monkeypatch.setenv("WM_BASE_URL", world.url)
    ask(wrap(client_for("chat", server.url)), "chat")
    assert "client-key" not in str(world.requests()[0].headers)


def test_an_azure_client_works(server):
    azure = openai.AzureOpenAI(azure_endpoint=server.url, api_key="k", api_version="2024-10-21")
    assert command_in(wrap(azure).chat.completions.create(**CHAT)) == "ls"
    assert {r.path for r in server.requests()} == {
        "/v1/openai/deployments/actor/chat/completions?api-version=2024-10-21"
    }


def test_a_compressed_reply_is_edited_and_its_headers_rebuilt(serve):
    packed = gzip.compress(json.dumps(completion(REJECTED).body).encode())
    server = serve(
        actor=[Raw(packed, headers={"Content-Encoding": "gzip"}), verdict("noisy"), REVISED]
    )
    assert command_in(wrap(client_for("chat", server.url)).chat.completions.create(**CHAT)) == "ls"


def test_a_callback_sees_each_decision_and_cannot_break_the_agent(server, caplog):
    seen = []
    client = wrap(client_for("chat", server.url), on_decision=lambda d: seen.append(d) or 1 / 0)
    ask(client, "chat", extra_headers={"X-EditAct-Conversation": "c1"})
    assert [(d.intervention, d.conversation_id) for d in seen] == [("rewrite", "c1")]
    assert "on_decision failed" in caplog.text and "editact" not in str(
        server.requests()[0].headers
    )


def test_with_the_world_model_down_the_turn_goes_ahead_or_raises(server, dead_url, caplog):
    client = client_for("chat", server.url)
    editor = Editor("m", base_url=dead_url, judge={"retries": 0})
    assert turn_in("chat", ask(wrap(client, editor), "chat").final)[0] == REJECTED["content"]
    assert "cannot reach" in caplog.text
    with pytest.raises(ReviewError):
        ask(wrap(client, Editor(config=editor.settings, on_error="raise")), "chat")


def test_a_structured_reply_is_never_replaced_by_prose(serve):
    server = serve(actor=[say('{"value": 1}'), verdict("noisy"), say("Which value?")])
    client = wrap(client_for("chat", server.url), config="conversation")
    reply = client.chat.completions.parse(model="actor", messages=USER, response_format=Answer)
    assert reply.choices[0].message.parsed == Answer(value=1)


def test_a_short_async_program_in_observe_mode_logs_its_last_turn_before_it_exits(server, tmp_path):
    program = (
        "import asyncio, openai, editact\n"
        f"client = openai.AsyncOpenAI(base_url={server.url!r}, api_key='client-key')\n"
        f"client = editact.wrap(client, mode='observe', log={str(tmp_path / 'log')!r})\n"
        f"asyncio.run(client.chat.completions.create(**{CHAT!r}))\n"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    (run,) = runs_in(tmp_path / "log")
    assert (done.stderr, read_run(run).usage["judge"].calls) == ("", 1)
    assert not any("client-key" in file.read_text() for file in run.iterdir())


def test_bad_arguments_are_refused_at_once(server):
    for arguments, options, error in (
        (["gpt"], {}, "not str"),
        ([client_for("chat", server.url)], {"mod": "observe"}, "did you mean 'mode'"),
        (
            [client_for("chat", server.url), Editor("m", base_url=server.url)],
            {"mode": "observe"},
            "not to both",
        ),
    ):
        with pytest.raises(InputError, match=error):
            wrap(*arguments, **options)


def test_azure_reaches_another_model_and_the_responses_route_at_the_right_deployment(serve):
    server = serve(actor=one_model, small=one_model)
    azure = openai.AzureOpenAI(azure_endpoint=server.url, api_key="k", api_version="v")
    wrapped = wrap(azure, judge={"model": "small"})
    wrapped.responses.create(**RESPONSES)
    wrapped.chat.completions.create(**CHAT)
    assert [r.path.removeprefix("/v1/openai") for r in server.requests()] == [
        *["/responses?api-version=v"] * 3,
        *(f"/deployments/{m}/chat/completions?api-version=v" for m in ("actor", "small", "actor")),
    ]


def test_an_observed_turn_is_judged_after_its_client_was_closed(serve, gate):
    def busy_at_first(_):
        return verdict("noisy") if gate.is_set() else gate.wait(60) and refusal("busy", 503)

    server, seen = serve(actor=[REJECTED], judge=busy_at_first), []
    with client_for("chat", server.url) as own:
        ask(wrap(own, mode="observe", judge={"model": "judge"}, on_decision=seen.append), "chat")
    gate.set()
    flush()
    assert [decision.label for decision in seen] == ["noisy"]


def test_a_review_that_must_look_up_a_host_at_exit_is_still_made(serve, tmp_path):
    url = serve(judge=[refusal("busy", 503, Connection="close"), verdict("noisy")]).url
    program = (
        "import editact\n"
        f"editor = editact.Editor('judge', base_url={url.replace('127.0.0.1', 'localhost')!r},"
        " mode='observe', on_decision=lambda decision: print(decision.label))\n"
        f"editor.observe(editact.Step.from_chat({USER!r}, {REJECTED!r}, None, None),"
        "editor.arms.assign(None, []))\n"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("noisy\n", "")


@pytest.mark.parametrize("world", [{}, {"base_url": True}], ids=["same-server", "elsewhere"])
def test_a_requests_model_is_always_a_name_on_a_server(serve, world):
    server, other = (serve(**{"hf:org/model": one_model}) for _ in range(2))
    client = wrap(client_for("chat", server.url), world_model=dict.fromkeys(world, other.url))
    assert command_in(client.chat.completions.create(**CHAT | {"model": "hf:org/model"})) == "ls"


async def test_pydantic_ais_run_stream_takes_no_revised_reasoning_for_its_answer(serve):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def execute_bash(command: str) -> str:
        return "a.py"

    server = serve(actor=[REJECTED, verdict("noisy"), REVISED, say("Done.")])
    client = wrap(openai.AsyncOpenAI(base_url=server.url, api_key="k"))
    model = OpenAIChatModel("actor", provider=OpenAIProvider(openai_client=client))
    async with Agent(model, tools=[execute_bash]).run_stream("Fix it.") as result:
        assert await result.get_output() == "Done."
    assert b"I should look" in server.requests()[-1].content


@pytest.mark.parametrize(
    ("kind", "own"), [(openai.OpenAI, httpx2.Client), (openai.AsyncOpenAI, httpx2.AsyncClient)]
)
def test_the_sdk_still_keeps_its_http_client_where_wrap_reads_it(server, kind, own):
    http_client = own()
    client = kind(base_url=server.url, api_key="k", http_client=http_client)
    assert client._client is http_client


def test_a_route_that_only_ends_like_anthropics_passes_without_a_warning(serve, caplog):
    client = wrap(client_for("chat", serve(actor=[Raw({"id": "m"})]).url))
    sent = client.post("/threads/t/messages", cast_to=object, body={"model": "actor"})
    assert sent == {"id": "m"} and not caplog.messages


async def test_a_background_review_never_goes_round_the_users_own_http_client(serve, gate):
    sent, seen = [], []

    async def note(request):
        sent.append(request)

    def busy(_):
        return gate.wait(60) and refusal("busy", 503)

    server = serve(actor=[REJECTED] * 2, judge=[verdict("noisy"), busy])
    own = httpx2.AsyncClient(event_hooks={"request": [note]})
    client = openai.AsyncOpenAI(base_url=server.url, api_key="k", http_client=own)
    client = wrap(client, mode="observe", judge={"model": "judge"}, on_decision=seen.append)
    await client.chat.completions.create(**CHAT)
    await asyncio.to_thread(flush)
    await client.chat.completions.create(**CHAT)
    await own.aclose()
    gate.set()
    await asyncio.to_thread(flush)
    assert seen[0].label == "noisy" and "has closed" in seen[1].reason
    assert len(sent) >= len(server.requests())


def test_wrap_imports_no_other_sdk_and_no_heavy_library():
    program = (
        "import sys, anthropic, editact\n"
        "editact.wrap(anthropic.Anthropic(api_key='k', base_url='http://127.0.0.1:9'))\n"
        "print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    heavy = {"openai", "nacl", "cel", "langchain_core", "langgraph", "numpy", "torch"}
    heavy.add("aiohttp.web")
    assert not heavy & set(done.stdout.decode().split())
