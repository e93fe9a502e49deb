"""What a provider needs of an edited turn, and the turns and requests that must be left alone."""

import base64
import json
import zlib
from contextlib import suppress

import pytest

from editact import wrap
from editact.apis import APIS
from editact.apis.base import AgentRequest
from editact.apis.responses.state import _own_secret
from editact.core.progress import warn_once
from editact.editing.compose import TEXT_MARK
from editact.testing import Raw, call, say, verdict
from tests.helpers import bash, completion, prompt_of, result, together
from tests.integrations.http.clients import (
    ASKED,
    FUNCTION,
    REJECTED,
    REVISED,
    ROUTES,
    USER,
    as_upstream,
    ask,
    client_for,
    metric,
    turn_in,
)
from tests.upstreams import message_events, message_of, response_events, response_of, spoken

NOISY = verdict("noisy")
LS = [("execute_bash", {"command": "ls"})]
SAFEGUARDS = {"extra_body": {"safeguards": [{"type": "dangerous_tool_use"}]}}
each_route = pytest.mark.parametrize("route", ROUTES)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


def whole(reply):
    """A line of script that gives a Responses or Messages reply, streamed on request."""

    def answer(request):
        if not request.body.get("stream"):
            return Raw(reply)
        if "output" in reply:
            return Raw(events=response_events(reply))
        ending = {key: reply[key] for key in reply.keys() & {"safeguard_results"}}
        *events, last, stop = message_events({k: reply[k] for k in reply.keys() - ending.keys()})
        return Raw(events=[*events, last | {"delta": last["delta"] | ending}, stop])

    return answer


@pytest.fixture(params=["proxy", "wrap"])
def through(request, serve, proxy):
    """A client whose own model also reviews."""

    def make(route, turns, headers=None, **settings):
        lines = (t if callable(t) or isinstance(t, Raw) else spoken(t) for t in turns)
        server, options = serve(actor=lines), {"default_headers": headers}
        if request.param == "proxy":
            return client_for(route, proxy(server, **settings), **options), server
        return wrap(client_for(route, server.url, **options), **settings), server

    return make


def parsed(route, **fields):
    chat = APIS[route].parse_request(AgentRequest(body=ASKED[route] | fields, headers={}))
    return chat._replace(messages=chat.messages + APIS[route].to_chat(chat.items))


def test_anthropics_error_flag_and_compaction_are_read():
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": "x"} | flag
        for flag in ({"is_error": True}, {"is_error": False}, {})
    ]
    summaries = [{"type": "compaction", "content": text} for text in ("So far.", None)]
    turns = [{"role": "assistant", "content": summaries}, {"role": "user", "content": results}]
    thread = {"type": "continue", "previous_message_id": "msg_0"}
    messages = parsed("messages", messages=turns, thread=thread).messages
    assert [(m["role"], m.get("origin"), m.get("is_error")) for m in messages] == [
        ("system", "compaction", None),
        ("user", "compaction", None),
        *(("tool", None, flag) for flag in (True, False, None)),
    ]


@pytest.mark.parametrize(
    ("item", "keys"),
    [
        ({"type": "function_call_output", "status": "completed"}, {}),
        ({"type": "function_call_output", "status": "incomplete"}, {"is_error": True}),
        ({"type": "apply_patch_call_output", "status": "failed"}, {"is_error": True}),
        ({"type": "apply_patch_call_output", "status": "completed"}, {"is_error": False}),
        *(
            ({"type": "shell_call_output", "output": [{"outcome": outcome}]}, {"is_error": failed})
            for outcome, failed in [
                ({"type": "exit", "exit_code": 0}, False),
                ({"type": "exit", "exit_code": 2}, True),
                ({"type": "timeout"}, True),
            ]
        ),
        ({"type": "compaction", "encrypted_content": "x"}, {"origin": "compaction"}),
        ({"id": "msg_0"}, {"origin": "compaction"}),
        ({"type": "agent_message", "author": "/r/a", "recipient": "/r"}, {"origin": "subagent"}),
        ({"type": "agent_message", "author": "/r", "recipient": "/r/a"}, {}),
    ],
)
def test_a_responses_items_status_and_origin_are_read(item, keys):
    (message,) = parsed("responses", input=[item]).messages
    assert {key: message[key] for key in message.keys() & {"is_error", "origin"}} == keys


@pytest.mark.parametrize("field", ["previous_response_id", "conversation"])
def test_a_stored_history_is_marked_as_unseen(field):
    assert parsed("responses", **{field: "id_0"}).messages[0]["origin"] == "compaction"


def test_tools_that_messages_add_and_remove_are_followed():
    def change(kind, name):
        return {"type": f"tool_{kind}", "tool": {"type": "tool_reference", "name": name}}

    def defined(name):
        tool = {"type": "tool_definition", "definition": {"name": name, "input_schema": {}}}
        return {"type": "tool_addition", "tool": tool}

    compaction = {"type": "compaction", "content": "So far.", "tool_changes": [defined("old")]}
    changes = [defined("new"), defined("back"), change("removal", "back")]
    changes += [change("removal", "execute_bash"), change("addition", "back")]
    turns = [{"role": "assistant", "content": [compaction]}, {"role": "system", "content": changes}]
    tools = parsed("messages", messages=turns).tools
    assert [tool["function"]["name"] for tool in tools] == ["old", "new", "back"]


def codex(**metadata):
    return {"x-codex-turn-metadata": json.dumps({"request_kind": "turn"} | metadata)}


@streamed_or_not
@pytest.mark.parametrize(
    ("route", "headers", "fields"),
    [
        ("responses", {"x-openai-subagent": "guardian"}, {}),
        ("responses", {"x-openai-memgen-request": "true"}, {}),
        ("responses", codex(request_kind="compaction"), {}),
        ("responses", {}, {"extra_body": {"client_metadata": codex(thread_source="thread_title")}}),
        ("responses", {}, {"input": [*USER, {"type": "compaction_trigger"}]}),
        ("messages", {"x-claude-code-request-class": "auxiliary"}, {}),
        ("messages", {"x-claude-code-compaction": "auto"}, {}),
        ("messages", {}, {"extra_body": {"compaction": {"type": "summarize"}}}),
    ],
)
def test_a_side_request_passes_untouched_and_is_counted(
    serve, proxy, route, headers, fields, stream
):
    server = serve(actor=spoken(REJECTED))
    url = proxy(server, protected_tools=["*"])
    seen = ask(client_for(route, url, default_headers=headers), route, stream, **fields)
    assert len(server.requests()) == 1
    assert seen == ask(client_for(route, server.url), route, stream, **fields)
    assert metric(url, "editact_unjudged_total", cause="side_request") == 1


@pytest.mark.parametrize(
    ("route", "headers"),
    [
        ("responses", codex(thread_source="subagent") | {"x-openai-subagent": "collab_spawn"}),
        ("responses", {"x-codex-turn-metadata": "not JSON"}),
        ("messages", {"x-claude-code-request-class": "subagent"}),
    ],
)
def test_a_subagents_turn_is_still_reviewed(through, route, headers):
    client, _ = through(route, [REJECTED, NOISY, REVISED], headers)
    assert turn_in(route, ask(client, route).final)[1] == LS


def spaced(turn, space, **fields):
    reply = response_of(turn)
    reply["output"][-1] |= {"namespace": space} | fields
    return whole(reply)


SPACES = [
    {"type": "namespace", "name": name, "tools": [{"type": "function", **FUNCTION}]}
    for name in ("prod", "staging")
]


@streamed_or_not
@pytest.mark.parametrize(("called", "got"), [("staging", "staging"), ("other", "prod")])
def test_a_revision_calls_the_namespace_that_the_reviser_named(through, stream, called, got):
    client, _ = through("responses", [spaced(REJECTED, "prod"), NOISY, spaced(REVISED, called)])
    item = ask(client, "responses", stream, tools=SPACES).final["output"][-1]
    assert (item["namespace"], item["name"]) == (got, "execute_bash")
    assert ("WRONG" in item["arguments"]) == (called == "other")


def test_a_reviser_elsewhere_is_offered_each_namespaces_tool_by_its_own_name(through, serve):
    other = serve(judge=[NOISY], reviser=[call("staging__execute_bash", {"command": "ls"})])
    roles = {role: other.settings[role] for role in ("judge", "reviser")}
    client, _ = through("responses", [spaced(REJECTED, "prod")], **roles)
    item = ask(client, "responses", tools=SPACES).final["output"][-1]
    assert (item["namespace"], item["name"]) == ("staging", "execute_bash")
    assert "prod__execute_bash" in prompt_of(other.requests("judge")[0])


@streamed_or_not
@pytest.mark.parametrize(("revised", "phase"), [(REVISED, "commentary"), (say(""), "final_answer")])
def test_a_rewritten_message_has_a_phase_where_the_models_have_one(through, stream, revised, phase):
    reply = response_of(REJECTED)
    reply["output"][1]["phase"] = "commentary"
    client, _ = through(
        "responses",
        [whole(reply), NOISY, revised],
        protected_tools=["*"] * (not revised["content"]),
    )
    assert ask(client, "responses", stream).final["output"][0]["phase"] == phase


PROGRAM = {"caller": {"type": "program", "caller_id": "call_0"}}


@pytest.mark.parametrize(
    ("route", "of_call", "of_reply", "fields"),
    [
        ("responses", PROGRAM, {}, {}),
        ("responses", {"pending_safety_checks": [{"id": "a"}]}, {}, {}),
        ("responses", {}, {"moderation": {"output": {"flagged": False}}}, {}),
        ("responses", {}, {}, {"extra_headers": {"user-agent": "ai-sdk/openai/3"}}),
        ("messages", {"caller": {"type": "code_execution_20260120", "tool_id": "a"}}, {}, {}),
        ("messages", {}, {}, {"extra_body": {"thread": {"type": "create"}}}),
    ],
)
def test_a_turn_that_the_provider_awaits_or_keeps_is_only_labelled(
    through, route, of_call, of_reply, fields, caplog
):
    reply = (response_of if route == "responses" else message_of)(REJECTED) | of_reply
    (reply.get("output") or reply["content"])[-1] |= of_call
    client, server = through(route, [whole(reply), NOISY, REVISED])
    assert turn_in(route, ask(client, route, **fields).final)[0] == REJECTED["content"]
    _, judged = server.requests()
    assert "only labelled" in caplog.text and "thread" not in judged.body


@each_route
@streamed_or_not
@pytest.mark.parametrize("turns", [[verdict("critical")], [NOISY, REVISED]], ids=["kept", "edited"])
def test_usage_shows_the_review_in_a_field_of_its_own(through, route, stream, turns):
    client, server = through(route, [REJECTED, *turns, REJECTED])
    seen = ask(client, route, stream)
    usages = [each.get("usage") or {} for each in (seen.final, *seen.events)]
    review = next(usage["editact_review"] for usage in usages if "editact_review" in usage)
    assert review["calls"] == len(turns) and review["total_tokens"] > review["prompt_tokens"] > 0
    direct = ask(client_for(route, server.url), route, stream)
    assert as_upstream(seen.final["usage"]) == direct.final["usage"]


def decodings(text):
    for start in range(len(text)):
        with suppress(ValueError):
            raw = base64.urlsafe_b64decode(text[start:] + "==")
            yield raw
            with suppress(zlib.error):
                yield zlib.decompress(raw)


@pytest.mark.parametrize(("key", "other_key"), [("k" * 30, "o" * 30), ("EMPTY", None)])
def test_an_edited_responses_id_opens_only_with_its_secret(serve, key, other_key):
    _own_secret.cache_clear()  # An earlier test's is from another folder.
    server = serve(actor=map(spoken, [REJECTED, NOISY, REVISED, say("A."), say("B.")]))
    client = wrap(client_for("responses", server.url).copy(api_key=key))
    edited = ask(client, "responses", input="The code is 40-OFF.").final["id"]
    assert not any(b"40-OFF" in each for each in decodings(edited))
    _own_secret.cache_clear()  # As after a restart.
    ask(client, "responses", previous_response_id=edited)
    assert b"40-OFF" in server.requests()[-1].content
    if other_key:
        ask(client.copy(api_key=other_key), "responses", previous_response_id=edited)
        assert b"40-OFF" not in server.requests()[-1].content


@pytest.mark.parametrize(
    ("route", "refused"),
    [
        ("messages", Raw(message_of(REVISED) | {"stop_reason": "refusal"})),
        ("messages", Raw(message_of(REVISED) | {"stop_reason": "schema_enforcement_failed"})),
        ("responses", Raw(response_of(REVISED) | {"status": "cancelled"})),
        ("chat", completion(REVISED, "content_filter")),
        ("chat", completion(REVISED | {"refusal": "No."})),
    ],
)
def test_a_call_in_a_refused_reply_is_no_revision(through, route, refused, caplog):
    client, _ = through(route, [REJECTED, NOISY, refused])
    assert turn_in(route, ask(client, route).final)[0] == REJECTED["content"]
    assert "the reviser's reply was refused" in caplog.text


def test_a_review_by_transcript_has_the_fields_that_codexs_header_demands(through):
    headers = {"x-openai-internal-codex-responses-lite": "true"}
    own = {"max_tokens": 500, "extra_body": {"reasoning": {"effort": "low"}}}
    client, server = through("responses", [REJECTED, NOISY, REVISED], headers, world_model=own)
    assert turn_in("responses", ask(client, "responses", True).final)[1] == LS
    for review in server.requests()[1:]:
        assert review.body["reasoning"] == {"context": "all_turns", "effort": "low"}
        assert (review.body["stream"], review.body["parallel_tool_calls"]) == (True, False)


def test_a_deployment_in_the_upstreams_own_path_is_not_repeated(serve, proxy):
    server = serve(actor=[REJECTED, REVISED], small=[NOISY])
    url = proxy(f"{server.url}/openai/deployments/big", judge={"model": "small"})
    client = client_for("chat", url, default_query={"api-version": "v"})
    assert turn_in("chat", ask(client, "chat").final)[1] == LS
    assert [each.path for each in server.requests()] == [
        f"/v1/openai/deployments/{name}/chat/completions?api-version=v"
        for name in ("big", "small", "big")
    ]


@pytest.mark.parametrize("through", ["wrap", "proxy"])
def test_azures_endpoint_for_all_models_is_asked_with_no_deployment(serve, proxy, through):
    server = serve(actor=[REJECTED, REVISED], small=[NOISY])
    url, query, judge = f"{server.url}/models", {"api-version": "v"}, {"model": "small"}
    if through == "wrap":
        client = wrap(client_for("chat", url, default_query=query), judge=judge)
    else:
        client = client_for("chat", proxy(url, judge=judge), default_query=query)
    assert turn_in("chat", ask(client, "chat").final)[1] == LS
    paths = [each.path for each in server.requests()]
    assert paths == ["/v1/models/chat/completions?api-version=v"] * 3


def looping(route):
    """Return the fields of a request whose history has read one file twice."""
    history = list(USER)
    for turn in (bash("cat x", call_id="call_a"), bash("cat x", call_id="call_b")):
        call_id = turn["tool_calls"][0]["id"]
        answer = {"type": "tool_result", "tool_use_id": call_id, "content": "1"}
        history += {
            "chat": [turn, result(turn, "1")],
            "responses": [
                response_of(turn)["output"][-1],
                {"type": "function_call_output", "call_id": call_id, "output": "1"},
            ],
            "messages": [
                {"role": "assistant", "content": message_of(turn)["content"]},
                {"role": "user", "content": [answer]},
            ],
        }[route]
    return {"input" if route == "responses" else "messages": history}


AGAIN = bash("cat x", call_id="call_again")
BESIDE = together(AGAIN, bash("touch y", call_id="call_beside"))


@each_route
@streamed_or_not
def test_a_call_beside_a_flagged_one_goes_back_as_the_provider_wrote_it(through, route, stream):
    reply = {"chat": dict, "responses": response_of, "messages": message_of}[route](
        json.loads(json.dumps(BESIDE))
    )
    (reply.get("output") or reply.get("tool_calls") or reply["content"])[-1] |= {"novel": "kept"}
    turns = [reply if route == "chat" else whole(reply), bash("ls")]
    client, _ = through(route, turns, config="careful", reasoning_in="field")
    seen = ask(client, route, stream, **looping(route))
    text, calls = turn_in(route, seen.final)
    assert (text or "") == "Correction: EditAct replaced this step." * stream
    assert calls == [*LS, ("execute_bash", {"command": "touch y"})]
    assert all(part in json.dumps(seen.final) for part in ("call_beside", '"novel": "kept"'))
    assert "call_again" not in json.dumps(seen)


def vetted(turn, outcome, *unvetted):
    verdicts = {
        c["id"]: {"outcome": outcome} for c in turn["tool_calls"] if c["id"] not in unvetted
    }
    status = {"type": "available", "tool_uses": verdicts}
    results = [{"type": "dangerous_tool_use", "status": status}]
    return whole(message_of(turn) | {"safeguard_results": results})


def verdicts_in(seen):
    ending = next((e["delta"] for e in seen.events if e["type"] == "message_delta"), seen.final)
    return ending["safeguard_results"][0]["status"]["tool_uses"]


@streamed_or_not
def test_each_call_of_an_edited_turn_has_the_safety_verdict_that_it_was_given(through, stream):
    turns = [vetted(BESIDE, "not_flagged"), vetted(bash("ls", "I look.", "toolu_own"), "flagged")]
    client, _ = through("messages", turns, config="careful")
    seen = ask(client, "messages", stream, **looping("messages"), **SAFEGUARDS)
    said, *calls = seen.final["content"][-3:]
    assert [block["id"] for block in calls] == ["toolu_own", "call_beside"]
    assert TEXT_MARK in said["text"]
    assert verdicts_in(seen) == {
        "toolu_own": {"outcome": "flagged"},
        "call_beside": {"outcome": "not_flagged"},
    }


@pytest.mark.parametrize("is_elsewhere", [False, True])
@pytest.mark.parametrize("protected", [[], ["*"]])
def test_a_call_with_no_safety_verdict_is_no_revision(
    through, serve, is_elsewhere, protected, caplog
):
    other, unvetted = serve(reviser=[REVISED]), vetted(bash("ls", "I look.", "t"), "", "t")
    reviser = other.settings["reviser"] if is_elsewhere else {}
    turns = [vetted(REJECTED, "not_flagged"), NOISY, unvetted]
    client, _ = through("messages", turns, reviser=reviser, protected_tools=protected)
    seen = ask(client, "messages", **SAFEGUARDS)
    assert list(verdicts_in(seen)) == ([] if protected else ["call_WRONG"]) and not other.requests()
    assert protected or "safety verdict" in caplog.text


def test_a_revision_may_not_call_a_tool_that_is_for_programs(through, caplog):
    tools = [ASKED["messages"]["tools"][0] | {"allowed_callers": ["code_execution_20260120"]}]
    client, _ = through("messages", [REJECTED, NOISY, REVISED])
    assert turn_in("messages", ask(client, "messages", tools=tools).final)[1] != LS
    assert "only the provider's programs" in caplog.text


LOGIN = {"authorization": "Bearer sk-ant-oat01-made-up"}


@pytest.mark.parametrize("headers", [LOGIN, {"anthropic-beta": "a,oauth-2025-04-20"}])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"config": "careful"},
        {"warm_cache": True},
        {"judge": {"kind": "cascade"}},
        {"protected_tools": ["*"]},
        {"protected_tools": ["*"], "rollout": 0},
    ],
)
def test_a_subscriptions_steps_are_checked_and_held_with_no_request_of_ours(
    through, headers, settings, caplog
):
    warn_once.cache_clear()
    client, server = through("messages", [AGAIN], headers, **settings)
    text, calls = turn_in("messages", ask(client, "messages", **looping("messages")).final)
    is_held = "protected_tools" in settings
    assert ("must confirm" in text, bool(calls)) == (is_held, not is_held)
    assert ("is held" if is_held else "only labelled") in caplog.text
    assert len(server.requests()) == 1 and "an API key of its own" in caplog.text


def test_with_a_key_of_its_own_a_subscriptions_step_is_rewritten(through):
    own = {"api_key": "own-made-up-key"}
    client, server = through("messages", [REJECTED, NOISY, REVISED], LOGIN, world_model=own)
    assert turn_in("messages", ask(client, "messages").final)[1] == LS
    assert [r.headers["authorization"] for r in server.requests()[1:]] == [
        "Bearer own-made-up-key"
    ] * 2


@each_route
@streamed_or_not
def test_a_mark_that_the_model_copied_is_taken_out(through, route, stream):
    said = say(f"All{TEXT_MARK} is well.")
    response, message = response_of(said), message_of(said)
    del response["output"][:-1], message["content"][:-1]  # Signed reasoning must stay as it is.
    reply = {"responses": whole(response), "messages": whole(message)}.get(route, said)
    turns = [reply, verdict("critical")]
    client, _ = through(route, turns, judge_replies=True)
    assert turn_in(route, ask(client, route, stream).final)[0] == "All is well."


@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_a_computer_call_has_only_the_providers_own_safety_checks(through, serve, is_elsewhere):
    def clicking(x, *checks):
        item = {"type": "computer_call", "id": f"cu_{x}", "call_id": f"call_{x}"}
        item |= {"actions": [{"type": "click", "x": x}], "pending_safety_checks": list(checks)}
        return response_of(say("")) | {"output": [item]}

    other = serve(reviser=[call("computer", {"actions": [{"type": "screenshot"}]})] * 3)
    reviser = other.settings["reviser"] if is_elsewhere else {}
    first, second = clicking(1), clicking(2, {"id": "a"})
    client, _ = through("responses", [whole(first), NOISY, whole(second)], reviser=reviser)
    got = ask(client, "responses", tools=[{"type": "computer"}], store=False).final["output"][-1]
    (expected,) = (first if is_elsewhere else second)["output"]
    assert all(got[key] == expected[key] for key in ("actions", "pending_safety_checks"))
