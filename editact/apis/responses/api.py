"""`ResponsesApi`: OpenAI's Responses.

The server refuses a reasoning item without its partner, so an edit replaces the whole output and
reuses none of its ids. Tool types and items that are not known here pass through as they are.
"""

from collections.abc import Mapping

from editact.apis.base import (
    AgentRequest,
    Api,
    ChatRequest,
    Style,
    first_token_logprobs,
    has_phases,
    is_harmless,
    provider_lock,
    require_direct,
    sent_tool_choice,
    without_reasoning,
)
from editact.apis.chat.api import read_usage
from editact.apis.parts import compacted, named_choice
from editact.apis.responses import convert, state
from editact.apis.responses.convert import ToolNames, from_responses, responses_tool
from editact.apis.responses.stream import (
    ResponseAssembler,
    corrected_events,
    must_wait,
    response_events,
)
from editact.apis.streams import Event, typed_event
from editact.core import jsonio
from editact.core.errors import UnusableReplyError
from editact.core.jsonio import Json, without
from editact.core.messages import Message, ToolCall
from editact.core.protocols import Completion, Request
from editact.core.usage import Usage
from editact.transcript.speakers import with_harness_text_apart

_NO_PARAMETERS: Json = {"type": "object", "properties": {}}


class ResponsesApi(Api):
    """EditAct's own requests are not stored. Encrypted reasoning is kept in its message."""

    name, route, assembler = "responses", "/responses", ResponseAssembler
    reply_name = "a response"
    messages_field, cap_field = "input", "max_output_tokens"
    min_cap = 16
    side_routes = ("/compact", "/input_tokens")
    events = staticmethod(response_events)
    must_wait, corrected = staticmethod(must_wait), staticmethod(corrected_events)

    def fields(self, request: Request, style: Style, stream: bool) -> Json:
        # Unlike Chat Completions, this API takes schemas to be strict unless told otherwise.
        tools = [
            {"type": "function", "name": tool.name, "description": tool.description}
            | {"parameters": _NO_PARAMETERS | tool.parameters, "strict": False}
            for tool in request.tools
        ]
        include = ["message.output_text.logprobs"] if request.top_logprobs else []
        include += ["reasoning.encrypted_content"] if tools and not request.blocks else []
        return style.openai_cache_fields(request) | {
            "instructions": request.messages[0].text if _has_instructions(request) else None,
            "tools": tools or None,
            "tool_choice": _choice(request),
            "top_logprobs": request.top_logprobs,
            "include": include or None,
            "store": False,
        }

    def messages(self, request: Request, style: Style) -> bytes:
        messages = request.messages[_has_instructions(request) :]
        items = [item for message in messages for item in convert.to_responses(message)]
        if parts := style.openai_blocks(request, "input_text"):
            items[-1]["content"] = parts
        return jsonio.encode(items)

    def read(self, reply: Json, request: Request, cap: int | None) -> Completion:
        output = reply["output"]
        turns = [chat for chat in from_responses(output) if chat["role"] == "assistant"]
        chat = turns[-1] if turns else {"role": "assistant", "content": ""}
        is_signed = any(item.get("encrypted_content") for item in output)
        parts = [part for item in output if item["type"] == "message" for part in item["content"]]
        status, why = reply.get("status"), (reply.get("incomplete_details") or {}).get("reason")
        refusals = [why] if why == "content_filter" else [part.get("refusal") for part in parts]
        refusals += [] if status in ("completed", "incomplete") else [status]
        return Completion(
            message=Message.from_chat(chat | ({"response_items": output} if is_signed else {})),
            cut=status == "incomplete",
            refusal=next(filter(None, refusals), ""),
            top_logprobs=first_token_logprobs(next((part.get("logprobs") for part in parts), None)),
        )

    def extended(self, sent: Json, text: str) -> Json | None:
        if (
            sent.get("conversation")  # The review would be added to it.
            or sent.get("background")
            or sent.get("prompt")  # A stored prompt may have tools that the provider runs.
            or sent.get("tool_choice") not in (None, "auto", "none")
            or _is_structured(sent)
            or not all(is_harmless(responses_tool(tool)) for _, tool in convert.tools_in(sent))
        ):
            return None
        part = {"type": "input_text", "text": text}
        added = {"type": "message", "role": "user", "content": [part]}
        return sent | {"input": [*convert.responses_input(sent), added], "store": False}

    def renamed(self, reply: Json, sent: Json) -> Json:
        return reply | {"output": ToolNames(sent).renamed(reply.get("output") or [])}

    def demanded_fields(self, sent: Json, headers: Mapping[str, str]) -> Json:
        """Codex's backend answers only in streams, and its `lite` header fixes two more fields."""
        fields: Json = {"stream": True} if sent.get("stream") else {}
        if headers.get("x-openai-internal-codex-responses-lite"):
            fields |= {"reasoning": {"context": "all_turns"}, "parallel_tool_calls": False}
        return fields

    def parse_request(self, request: AgentRequest) -> ChatRequest:
        instructions = request.body.get("instructions")
        messages = [{"role": "system", "content": instructions}] if instructions else []
        names = _names(request)
        tools = [responses_tool(tool, name) for name, (_, tool) in names.tools.items()]
        choice = request.body.get("tool_choice")
        if isinstance(choice, dict) and choice.get("type") in ("function", "custom"):
            choice = named_choice(names.renamed([choice])[0]["name"])
        elif isinstance(choice, dict) and choice.get("type") == "allowed_tools":
            named = [named_choice(t.get("name", t["type"])) for t in names.renamed(choice["tools"])]
            allowed = {"mode": choice["mode"], "tools": named}
            choice = {"type": "allowed_tools", "allowed_tools": allowed}
        if any(map(request.derive(state.expand_ids).get, ("previous_response_id", "conversation"))):
            messages.append(compacted())
        items = names.renamed(state.items_of(request))
        return ChatRequest(messages, tools, choice, _is_structured(request.body), items)

    def to_chat(self, items: list[Json]) -> list[Json]:
        return with_harness_text_apart(from_responses(items))

    def may_split_after(self, item: Json) -> bool:
        """An assistant's items join into one message, and so do marks of unseen turns."""
        return any(m["role"] != "assistant" and m != compacted() for m in from_responses([item]))

    def proposals(self, request: AgentRequest, reply: Json) -> list[Json]:
        plain = _plain_items(names := _names(request))
        turns = from_responses(names.renamed([i for i in reply["output"] if i["type"] in plain]))
        return turns[-1:]

    def is_whole(self, request: AgentRequest, reply: Json, position: int) -> bool:
        return reply.get("status") in ("completed", None)

    def is_stored(self, request: AgentRequest, strict: bool) -> bool:
        return bool(state.stored_state_lock(request, strict))

    def is_fetched_later(self, request: AgentRequest) -> bool:
        return bool(request.body.get("background") and not request.body.get("stream"))

    def usage(self, reply: Json) -> Usage:
        counts = (reply.get("usage") or {}).items()
        return read_usage(
            {k.replace("input", "prompt").replace("output", "completion"): v for k, v in counts}
        )

    def fitted(self, request: AgentRequest, reply: Json, turn: Json) -> Json:
        names = _names(request)
        for call in Message.from_chat(turn).calls:
            require_direct(tool := names.tools.get(call.name, (None, {}))[1], call.name)
            is_checked = call.name == "computer" and convert.responses_builtin(tool)
            if is_checked and not _own_item(call, names, request, reply):
                raise UnusableReplyError("the provider gave no safety verdict for its call")
        return turn

    def replace_turn(
        self, request: AgentRequest, reply: Json, position: int, turn: Json, started: bool
    ) -> Json:
        message, names = without_reasoning(turn), _names(request)
        output = [_call_item(call, names, request, reply) for call in message.calls]
        if message.text:
            refusal = {"type": "refusal", "refusal": message.text}
            part = refusal if turn.get("refusal") else convert.output_text(message.text)
            items = (*reply["output"], *convert.responses_input(request.body))
            is_phased = has_phases(str(request.body.get("model")))
            phase = convert.phase_for(message, is_phased or any(i.get("phase") for i in items))
            output.insert(0, state.own_message(part) | phase)
        kept = without(reply, "output_text")
        if not self.is_whole(request, reply, position):
            kept |= {"status": "completed", "incomplete_details": None}
        return state.embed_history(request, kept | {"output": output}, started)

    def keepalive(self, first: Event | None) -> tuple[list[Event], Event | None]:
        """Start the stream with `response.created`, which holds no output."""
        created = jsonio.decode(first.data) if first and first.data.startswith(b"{") else {}
        if first is None or created.get("type") != "response.created":
            return [], None
        fields = {"sequence_number": created.get("sequence_number", 0)}
        return [first], typed_event("response.in_progress", response=created["response"], **fields)

    def may_start_stream(self, request: AgentRequest, prose_is_possible: bool) -> bool:
        """Starting fixes the response's id, which leaves only a call's id to embed in.

        A client that replays its calls would send that long id again with every request.
        """
        replays = any("call_id" in item for item in convert.responses_input(request.body))
        return not (state.may_be_referenced(request) and (prose_is_possible or replays))

    def may_stream_live(self, request: AgentRequest, prose_is_possible: bool) -> bool:
        """A stored turn that becomes prose needs a new id for its response, which is sent first."""
        needs_id = prose_is_possible and state.may_be_referenced(request)
        is_editable = needs_id and not self.is_stored(request, strict=False)
        return not (is_editable or _is_structured(request.body))

    def locked(self, request: AgentRequest, reply: Json, strict: bool) -> str:
        if other := {item["type"] for item in reply["output"]} - _plain_items(_names(request)):
            return f"the turn holds an item that only the provider can write ({min(other)})"
        return provider_lock(reply, reply["output"]) or state.stored_state_lock(request, strict)

    def upstream_request(self, request: AgentRequest, upstream: str) -> Json:
        return request.derive(state.expand_ids)

    def error_event(self, message: str) -> Event:
        """The SDK raises only if the event also has an `error` field."""
        fields = {"code": "server_error", "message": message, "param": None, "sequence_number": 0}
        return typed_event("error", **fields, **self.error(502, message))


def _is_structured(body: Json) -> bool:
    return bool(((body.get("text") or {}).get("format") or {}).get("type", "text") != "text")


def _has_instructions(request: Request) -> bool:
    return len(request.messages) > 1 and request.messages[0].is_instruction


def _choice(request: Request) -> str | Json | None:
    choice = sent_tool_choice(request)
    if not isinstance(choice, dict):
        return choice
    if "function" in choice:
        return {"type": "function", "name": choice["function"]["name"]}
    return str(choice.get("allowed_tools", {}).get("mode", "required"))


def _names(request: AgentRequest) -> ToolNames:
    return request.derive(_read_names)


def _read_names(request: AgentRequest) -> ToolNames:
    return ToolNames(request.body | {"input": state.items_of(request)})


def _plain_items(names: ToolNames) -> set[str]:
    """Return the types of item that hold nothing which the provider has done."""
    builtins = (tool for _, tool in names.tools.values() if convert.responses_builtin(tool))
    calls = {f"{tool['type']}_call" for tool in builtins}
    return calls | {"message", "reasoning", "function_call", "custom_tool_call"}


def _own_item(call: ToolCall, names: ToolNames, request: AgentRequest, reply: Json) -> Json | None:
    """Find the item in which the provider wrote this call, for the agent or for the reviser."""
    items: list[Json] = [item for item in reply["output"] if item.get("call_id") == call.id]
    items += [item for review in request.replies[::-1] for item in review.get("output") or ()]
    for item, named in zip(items, names.renamed(items), strict=True):
        if "call_id" in item and call.same_as(ToolCall.from_chat(convert.chat_call(named))):
            return item
    return None


def _call_item(call: ToolCall, names: ToolNames, request: AgentRequest, reply: Json) -> Json:
    """Write a call as the provider did, or else as the kind of item that its tool takes."""
    if item := _own_item(call, names, request, reply):
        return item | state.own_item(item["type"], call_id=call.id)
    space, tool = names.tools[call.name]
    if builtin := convert.responses_builtin(tool):
        values = {builtin.field: call.values} if builtin.field else call.values or {}
        return state.own_item(f"{call.name}_call", call_id=call.id) | values
    fields = {"call_id": call.id, "name": tool["name"], "namespace": space}
    fields = {key: value for key, value in (fields | {"async": tool.get("async")}).items() if value}
    if tool["type"] == "custom":
        return state.own_item("custom_tool_call", input=call.arguments, **fields)
    return state.own_item("function_call", arguments=call.arguments, **fields)
