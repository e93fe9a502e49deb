import json
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage

from editact.apis import APIS
from editact.apis.base import AgentRequest
from editact.apis.langchain import CONVERTED_FIELDS, to_chat
from editact.core import jsonio
from editact.integrations import message_cache

CONTENTS = st.sampled_from([None, "", "a", "\ud800", "null", [{"type": "text", "text": "a"}]])
CHATS = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "tool"])},
    optional={"content": CONTENTS, "tool_call_id": st.sampled_from(["1", "2"])},
).map(lambda chat: dict(sorted(chat.items())))


@given(st.lists(CHATS, max_size=30))
def test_each_message_is_parsed_as_itself_and_only_once(chats):
    cache = message_cache.MessageCache()
    first, second = cache.parse(chats), cache.parse([dict(chat) for chat in chats])
    assert [view.chat for view in first] == chats
    assert list(map(id, first)) == list(map(id, second))


def test_arguments_that_only_python_finds_equal_are_told_apart():
    cache = message_cache.MessageCache()
    turns = ({"role": "assistant", "tool_calls": [{"arguments": {"x": x}}]} for x in (1, True))
    assert [cache.parse([turn])[0].calls[0].arguments for turn in turns] == [
        '{"x": 1}',
        '{"x": true}',
    ]


def outcome(decode, body):
    try:
        return json.dumps(decode(body))
    except ValueError as error:
        return str(error)


VALUES = st.sampled_from([1, True, 1.0, "é", "\ud800", '"messages":[', [], {"messages": [2] * 6}])
LAYOUTS = st.sampled_from([{}, {"indent": 1}, {"separators": (",", ":"), "ensure_ascii": False}])
AROUND = st.sampled_from(
    [
        *(("", ""), ('"a":{"messages":[0,0,0,0,0,0]},', ""), ("", ',"tools":[{}]')),
        *(("", ',"messages":[3]'), ('"messages":[3],', ""), ("", ","), ("", ',"a":NaN')),
    ]
)


@given(st.lists(st.tuples(st.integers(0, 6), st.lists(VALUES, max_size=8), AROUND)), LAYOUTS)
def test_each_body_of_a_changing_history_decodes_as_it_would_alone(changes, layout):
    cache, items = message_cache.BodyCache(), []
    for dropped, added, (before, after) in changes:
        items = items[: len(items) - dropped] + added
        text = f'{{{before}"messages": {json.dumps(items, **layout)}{after}}}'
        body = text.encode(errors="backslashreplace")
        cached = outcome(lambda each: cache.decode(each, "messages")[0], body)
        assert cached == outcome(jsonio.decode, body)


@given(st.data())
def test_a_damaged_body_decodes_or_fails_as_it_would_alone(data):
    cache, body = message_cache.BodyCache(), json.dumps({"messages": [{"a": "b"}] * 7}).encode()
    for _ in range(data.draw(st.integers(1, 2))):
        cache.decode(body, "messages")
    place = data.draw(st.integers(0, len(body)))
    piece = data.draw(st.sampled_from([b"", b",", b"]", b" ", b'"', b"\xff", b"\f", b"[" * 5000]))
    body = body[:place] + piece + body[place + data.draw(st.integers(0, 1)) :]
    cached = outcome(lambda each: cache.decode(each, "messages")[0], body)
    assert cached == outcome(jsonio.decode, body)


def body_of(name, length):
    return json.dumps({"messages": [{"role": "user", "content": name}] * length}).encode()


def test_only_the_end_of_a_growing_history_is_decoded_again():
    cache = message_cache.BodyCache()
    _, first, _, second = (
        cache.decode(body, "messages")[0]["messages"]
        for body in map(body_of, "aaba", (8, 10, 10, 12))
    )
    assert [one is other for one, other in zip(first, second, strict=False)] == [True] * 6 + [
        False
    ] * 4


@pytest.mark.parametrize(
    ("limit", "value"), [("REMEMBERED_BODIES", 2), ("REMEMBERED_BODY_BYTES", len(body_of("a", 9)))]
)
def test_past_a_limit_the_idlest_history_is_forgotten(monkeypatch, limit, value):
    monkeypatch.setattr(message_cache, limit, value)
    cache = message_cache.BodyCache()
    _, a, _, b, *_, b_again, a_again = (
        cache.decode(body_of(n, 9), "messages")[1] for n in "aabbccba"
    )
    assert b_again is b and a_again is not a


def test_a_history_whose_start_never_recurs_is_not_kept():
    cache = message_cache.BodyCache()
    converter = weakref.ref(cache.decode(body_of("a", 9), "messages")[1])
    assert converter() is None


SAID = [{"role": role, "content": "Go."} for role in ("user", "assistant")]
ITEMS = {
    "chat": [*SAID, {"role": "tool", "content": "ok"}],
    "messages": [*SAID, {"role": "user", "content": "<system-reminder>a</system-reminder>"}],
    "responses": [
        *SAID,
        {"type": "reasoning", "summary": [{"text": "Hm."}]},
        {"type": "function_call", "call_id": "1", "name": "read", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "ok"},
        {"type": "additional_tools", "role": "developer"},
        {"type": "compaction"},
    ],
}


@pytest.mark.parametrize("name", APIS)
@given(data=st.data())
def test_a_history_that_is_converted_in_stretches_equals_the_whole(name, data):
    api, converter, items = APIS[name], message_cache.Converter(), []
    changes = st.tuples(st.integers(0, 6), st.lists(st.sampled_from(ITEMS[name]), max_size=9))
    for dropped, added in data.draw(st.lists(changes, max_size=6)):
        items = items[: len(items) - dropped] + added
        body = {api.messages_field: items, "system": "Be brief.", "instructions": "Be brief."}
        chat = api.parse_request(AgentRequest(body=body, headers={}))
        whole = chat.messages + api.to_chat(chat.items)
        assert [message.chat for message in converter.history(api, chat)] == whole


def test_a_frameworks_message_is_converted_again_only_once_it_has_changed():
    def convert(message):
        converted.append(message.type)
        return [to_chat(message)]

    cache, converted = message_cache.ConversionCache(convert, CONVERTED_FIELDS), []
    turn = AIMessage("", tool_calls=[{"name": "read", "args": {"paths": ["a"]}, "id": "1"}])
    history = [HumanMessage("Read."), turn]
    assert cache.parse(history) == cache.parse(history) and converted == ["human", "ai"]
    turn.tool_calls[0]["args"]["paths"].append("b")
    assert cache.parse(history)[1].calls[0].values == {"paths": ["a", "b"]}
    assert converted == ["human", "ai", "ai"]


def test_a_conversion_is_dropped_with_its_message(monkeypatch):
    monkeypatch.setattr(
        message_cache, "parse_history", lambda chats: message_cache.MessageCache().parse(chats)
    )
    cache = message_cache.ConversionCache(lambda message: [to_chat(message)], CONVERTED_FIELDS)
    history = [HumanMessage("Read.")]
    parsed = weakref.ref(cache.parse(history)[0])
    assert parsed() is not None
    history.clear()
    assert parsed() is None


def test_a_message_unused_for_two_generations_is_dropped(monkeypatch):
    monkeypatch.setattr(message_cache, "CACHE_GENERATION_BYTES", 10_000)
    cache, used, unused = (
        message_cache.MessageCache(),
        *({"role": "user", "content": c} for c in "ab"),
    )
    before = cache.parse([used, unused])
    for number in range(10):
        cache.parse([used, {"role": "user", "content": str(number) * 5000}])
    after = cache.parse([used, unused])
    assert after[0] is before[0] and after[1] is not before[1]


def test_a_history_of_many_generations_is_parsed_only_once(monkeypatch):
    monkeypatch.setattr(message_cache, "CACHE_GENERATION_BYTES", 10_000)
    cache = message_cache.MessageCache()
    chats = [{"role": "user", "content": str(number)} for number in range(100)]
    first, *later = (cache.parse(chats) for _ in range(3))
    assert all(list(map(id, each)) == list(map(id, first)) for each in later)
