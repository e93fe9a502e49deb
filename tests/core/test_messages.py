import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage

from editact import InputError, Message, ToolCall, ToolSpec
from editact.core import jsonio
from editact.core.messages import split_thinking
from editact.core.schemas import call_problem, unwrap
from tests.helpers import bash


@pytest.mark.parametrize(
    "fields",
    [
        {"content": "answer", "reasoning": "plan"},
        {"content": "answer", "reasoning_content": "plan", "reasoning": None},
        {"content": "plan</think>answer"},
        {"content": "plan\n</think>\n\nanswer"},
        {"content": "\n<think>plan</think> answer"},
        {"content": [{"type": "thinking", "thinking": "plan"}, {"type": "text", "text": "answer"}]},
    ],
)
def test_reasoning_is_read_in_every_form(fields):
    message = Message.from_chat({"role": "assistant", **fields})
    assert (message.reasoning, message.text) == ("plan", "answer")


@pytest.mark.parametrize(
    "text",
    [
        "Strip the `</think>` tag.",
        'It ends at "</think>" there.',
        "The </think> tag closes it.",
        "Models write <think>plan</think> first.",
        "```\nplan\n</think>\n```",
    ],
)
def test_a_tag_that_is_only_quoted_is_left_alone(text):
    assert split_thinking(text) == ("", text)


@given(st.lists(st.sampled_from(["<think>", "</think>", "`", '"', " ", "\n", "a"])))
def test_splitting_never_loses_a_word(pieces):
    text = "".join(pieces)
    assert "".join(split_thinking(text)).count("a") == text.count("a")


@pytest.mark.parametrize(
    ("arguments", "values"),
    [
        ("", {}),
        (None, {}),
        ({"a": 1}, {"a": 1}),
        ('"{\\"a\\": 1}"', {"a": 1}),
        ('{"a": ', None),
        ("[1]", None),
        ('{"a": NaN}', None),
        pytest.param("[" * 100_000, None, id="deep"),
    ],
)
def test_arguments_are_parsed_or_else_none(arguments, values):
    assert ToolCall.from_chat({"function": {"name": "f", "arguments": arguments}}).values == values


def test_a_string_is_unwrapped_only_where_the_schema_takes_none():
    types = {"items": "array", "text": "string", "flag": "boolean", "either": ["string", "array"]}
    schema = {"properties": {name: {"type": kind} for name, kind in types.items()}}
    sent = {"items": "[1]", "text": "[1]", "flag": "True", "either": "[1]", "unknown": "[1]"}
    assert unwrap(sent, schema) == sent | {"items": [1], "flag": True}


def test_a_schemas_remote_reference_is_not_fetched(serve):
    server = serve()
    spec = ToolSpec.of("f", "", {"$ref": f"{server.url}/models"})
    assert "cannot be checked" in call_problem(ToolCall(name="f"), [spec])


def test_the_sdks_message_object_reads_as_what_the_server_sent():
    sent = bash("ls", reasoning_content="plan")
    assert Message.from_chat(ChatCompletionMessage.model_validate(sent)).chat == sent


@pytest.mark.parametrize(
    "bad", ["text", None, {"content": "no role"}, {"role": "a", "tool_calls": 1}]
)
def test_what_is_not_a_message_is_named(bad):
    with pytest.raises(InputError, match="not an OpenAI chat message"):
        Message.from_chat(bad)


@given(st.text(st.sampled_from('a"\\\n\u2028é😀\ud83d')))
def test_any_text_survives_a_message_and_json(text):
    message = Message.of("user", text)
    assert jsonio.decode(jsonio.encode(message.chat))["content"] == message.text == text


def test_a_stray_backtick_does_not_hide_the_end_of_thinking():
    assert split_thinking("I saw a ` there.</think>4") == ("I saw a ` there.", "4")
