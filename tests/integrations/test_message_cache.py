import weakref

from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage

from editact.apis.langchain import CONVERTED_FIELDS, to_chat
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


@given(st.lists(st.lists(CHATS, max_size=5), max_size=10))
def test_histories_that_begin_alike_each_keep_their_own_messages(histories):
    cache = message_cache.MessageCache()
    assert [[view.chat for view in cache.parse(chats)] for chats in histories] == histories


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
