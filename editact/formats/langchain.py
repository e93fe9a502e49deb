"""LangChain's messages as OpenAI chat dicts."""

from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages

from editact.core.jsonio import Json
from editact.core.messages import REASONING_FIELDS, ToolCall


def to_chat(message: BaseMessage) -> Json:
    """Convert a message. LangChain's own converter drops reasoning and calls with broken JSON."""
    if not isinstance(message, AIMessage):
        converted = convert_to_openai_messages([message], pass_through_unknown_blocks=True)
        return converted[0]
    chat: Json = {"role": "assistant", "content": str(message.text) or None}
    extras = message.additional_kwargs
    chat |= {
        field: extras[field] for field in REASONING_FIELDS if isinstance(extras.get(field), str)
    }
    calls = [
        ToolCall.from_chat({"id": call["id"], "name": call["name"], "arguments": call["args"]})
        for call in (*message.tool_calls, *message.invalid_tool_calls)
    ]
    return chat | ({"tool_calls": [call.to_chat() for call in calls]} if calls else {})
