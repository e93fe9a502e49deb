from hypothesis import given
from hypothesis import strategies as st

from editact.integrations.http import message_cache

CONTENTS = st.sampled_from([None, "", "a", "\ud800", "null", [{"type": "text", "text": "a"}]])
CHATS = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "tool"])},
    optional={"content": CONTENTS, "tool_call_id": st.sampled_from(["1", "2"])},
)


@given(st.lists(CHATS, max_size=30))
def test_a_view_is_of_its_own_message_and_is_made_once(chats):
    cache = message_cache.MessageCache()
    first, second = cache.views(chats), cache.views([dict(chat) for chat in chats])
    assert [view.chat for view in first] == chats
    assert list(map(id, first)) == list(map(id, second))


def test_what_two_generations_did_not_use_is_let_go(monkeypatch):
    monkeypatch.setattr(message_cache, "GENERATION_BYTES", 10_000)
    cache, used, unused = (
        message_cache.MessageCache(),
        *({"role": "user", "content": c} for c in "ab"),
    )
    before = cache.views([used, unused])
    for number in range(10):
        cache.views([used, {"role": "user", "content": str(number) * 5000}])
    after = cache.views([used, unused])
    assert after[0] is before[0] and after[1] is not before[1]
