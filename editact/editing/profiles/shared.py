"""The `shared` profile: one growing prefix for both roles, then a one-line role switch.

The history is text in a single user message. As native turns it would lose its reasoning, which
Qwen's templates drop before the last user message.
"""

from editact.core.decisions import Step
from editact.core.markup import Markup
from editact.core.messages import VOLATILE_LINE, Message
from editact.core.protocols import Request
from editact.editing.profiles.base import Profile, shown_arguments

_MARKUP = Markup(
    *("agent_instructions", "agent_turn", "agent_reasoning", "agent_text", "agent_call"),
    *("user_turn", "tool_result", "your_role", "candidate", "choice", "aligned", "keep"),
    "failed_check",
)
_tagged = _MARKUP.tagged


class SharedProfile(Profile):
    """Writes requests that share a prefix, so that a server's cache reads each token once."""

    def judge_request(self, step: Step, call: int | None) -> Request:
        """Ask for the label of one call, or of the whole turn."""
        return self._to_judge(step, call, "")

    def word_request(self, step: Step, call: int | None) -> Request:
        """Ask for that label as the reply's first word."""
        return self._to_judge(step, call, ", in one word")

    def revise_request(self, step: Step) -> Request:
        """Ask for the turn that should replace the proposal."""
        role = "reviser: write the turn that replaces the last one"
        found = [
            _tagged("failed_check", each.evidence, name=each.name) for each in step.failed_checks
        ]
        if found:
            role += ", and deal with what the check found, as if the agent had noticed it"
        messages = self._messages(step, role, "".join(found))
        return Request(messages=messages, tools=step.functions, tool_choice=step.tool_choice)

    def _to_judge(self, step: Step, call: int | None, manner: str) -> Request:
        subject = "the last turn"
        if call is not None and len(step.proposal.calls) > 1:
            subject = f"call {call + 1} of the last turn"
        messages = self._messages(step, f"judge: label {subject}{manner}")
        return Request(messages=messages, tools=step.functions, tool_choice="none")

    def _messages(self, step: Step, role: str, before_role: str = "") -> list[Message]:
        ending = f"{before_role}<your_role>{role}</your_role>"
        text = transcript([*step.history, step.proposal], ending)
        return [self.instructions("shared.md", step), Message.of("user", text)]


def transcript(messages: list[Message], ending: str = "") -> str:
    """Write messages as tagged blocks that nothing in them can close.

    Ids are left out, since each costs as many tokens as a sentence. Where a turn has several calls,
    they and their results are numbered.
    """
    blocks, waiting = [], dict[int, str]()
    for message in messages:
        if len(message.calls) > 1:
            waiting = {n: call.id for n, call in enumerate(message.calls, start=1)}
        elif waiting and message.role == "assistant":
            waiting = {}
        number = _answered(waiting, message) if waiting and message.role == "tool" else None
        blocks.append(message.derive(_block, number))
    return "".join([*blocks, ending])


def _answered(waiting: dict[int, str], result: Message) -> int:
    """Remove and return the number of the call that a result answers: by id, or else the first."""
    given = result.chat.get("tool_call_id")
    number = next((n for n, call_id in waiting.items() if call_id == given), min(waiting))
    del waiting[number]
    return number


def _block(message: Message, number: int | None) -> str:
    if message.is_instruction:
        return _tagged("agent_instructions", VOLATILE_LINE.sub("", message.text))
    if message.role in ("tool", "function"):
        return _tagged("tool_result", message.text, number=number)
    if message.role != "assistant":
        return _tagged("user_turn", message.text)
    reasoning, text, several = (
        message.reasoning.strip(),
        message.text.strip(),
        len(message.calls) > 1,
    )
    parts = [
        _tagged("agent_reasoning", reasoning) if reasoning and reasoning != text else "",
        _tagged("agent_text", text) if text else "",
        *(
            _tagged("agent_call", shown_arguments(call), number=several and n, name=call.name)
            for n, call in enumerate(message.calls, start=1)
        ),
    ]
    return f"<agent_turn>\n{''.join(parts)}</agent_turn>\n"
