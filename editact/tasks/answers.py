"""Grading an answer to a question with a model."""

import re

from editact.config.settings import Settings
from editact.core import jsonio
from editact.core.clipping import clip
from editact.core.errors import UnusableReplyError
from editact.core.markup import Markup
from editact.core.matching import f1
from editact.core.messages import Message
from editact.core.protocols import Request
from editact.editing.prompt_files import PromptFiles
from editact.models.role import RoleModel

ATTEMPTS = 3
MAX_ANSWER_BYTES = 30_000

_CORRECT = re.compile(r"<correct>\s*(yes|no)\s*</correct>", re.IGNORECASE)
_OBJECT = re.compile(r'\{\s*"(?:expected|extra)"')
_MARKUP = Markup("question", "reference", "response", "correct")


class Grader:
    """Asks a model to compare an answer with the reference. All strategies share one."""

    def __init__(self, settings: Settings) -> None:
        self.model, self.prompts = RoleModel(settings, "grader"), PromptFiles(settings.prompts)
        self._systems = {
            several: Message.of("system", self.prompts.render("grader.md", several=several))
            for several in (False, True)
        }

    async def grade(self, question: str, reference: str, answer: str, is_set: bool) -> float:
        """Return 0 or 1, or the F1 for a set of answers. With no verdict, raise an error."""
        if not answer.strip():
            return 0
        response = clip(answer, MAX_ANSWER_BYTES)
        parts = {"question": question, "reference": reference, "response": response}
        text = "".join(_MARKUP.tagged(*part) for part in parts.items()).rstrip()
        system = self._systems[is_set]
        for _ in range(ATTEMPTS):
            reply = await self.model.ask(Request(messages=[system, Message.of("user", text)]))
            score = (_set_score if is_set else _single_score)(reply.message.text)
            if score is not None:
                return score
        raise UnusableReplyError(f"the grader gave no verdict in {ATTEMPTS} replies")


def _single_score(reply: str) -> float | None:
    verdicts = _CORRECT.findall(reply)
    return float(verdicts[-1].lower() == "yes") if verdicts else None


def _set_score(reply: str) -> float | None:
    start = max((found.start() for found in _OBJECT.finditer(reply)), default=len(reply))
    try:
        verdict = jsonio.decode(reply[start : reply.rindex("}") + 1])
        found, extra = list(verdict["expected"].values()), verdict.get("extra") or []
    except (ValueError, KeyError, AttributeError):
        return None
    if not (found and isinstance(extra, list) and all(isinstance(each, bool) for each in found)):
        return None
    return f1(sum(found), sum(found) + len(extra), len(found))
