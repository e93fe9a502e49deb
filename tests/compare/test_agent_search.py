"""Search by a user's own agent."""

import pytest

from editact import InputError
from editact.records import read_run
from editact.testing import call, say
from tests.helpers import ROOT, refusal

AGENT = """import json
{kind}def solve(instruction, client, sandbox, tools):
    assert sandbox is None
    messages = [{{"role": "user", "content": instruction}}]
    named = {{tool.spec.name: tool for tool in tools}}
    while True:
        reply = {wait}client.chat.completions.create(
            model="actor", messages=messages, tools=[tool.spec.chat for tool in tools]
        )
        messages.append(turn := reply.choices[0].message)
        for call in turn.tool_calls or ():
            text = {wait}named[call.function.name].run(json.loads(call.function.arguments))
            messages.append({{"role": "tool", "tool_call_id": call.id, "content": text}})
        if not turn.tool_calls:
            return turn.content
"""


def searching(request):
    """Plays the actor, which searches, reads a page that is not there and then one that is."""
    results = [m["content"] for m in request.body.get("messages", ()) if m["role"] == "tool"]
    if not request.body.get("tools"):
        return say("Tessel")  # As the page reader, and as the grader's check.
    if not results:
        return call("search_api", {"query": "Altmark"})
    if len(results) < 3:
        url = results[0].splitlines()[1] if results[1:] else "nowhere"
        return call("link_summary_tool", {"url": url, "prompt": "Where?"})
    assert results[1].startswith("Error: there is no page")
    return say(results[2])


def questions(folder):
    (folder / "pages.jsonl").write_text('{"title": "Altmark", "text": "Altmark is in Tessel."}')
    (folder / "q.csv").write_text("question,answer,corpus\nWhere is Altmark?,Tessel,pages.jsonl")
    return folder / "q.csv"


def agent(folder, kind="", wait=""):
    (file := folder / f"searcher{len(kind)}.py").write_text(AGENT.format(kind=kind, wait=wait))
    return f"{file}:solve"


@pytest.mark.parametrize("form", [(), ("async ", "await ")], ids=["plain", "async"])
def test_an_agent_is_handed_the_search_tools(compare, tmp_path, form):
    done = compare(questions(tmp_path), searching, "react,editact", agent=agent(tmp_path, *form))
    assert done.rewards == [1, 1]
    assert all(read_run(run).usage["reader"].calls == 1 for run in done.runs)


def test_a_readers_outage_is_no_wrong_answer(compare, models, tmp_path):
    served = models(searching, reader=lambda _: refusal("down", 503))
    (episode,) = compare(questions(tmp_path), served, agent=agent(tmp_path)).episodes
    assert episode.reward is None and "the page reader failed" in episode.error


def test_an_agent_that_takes_no_tools_is_told_so(compare, tmp_path):
    with pytest.raises(InputError, match="must take a `tools` argument"):
        compare(questions(tmp_path), searching, agent=f"{ROOT}/agents/openai_loop.py:solve")
