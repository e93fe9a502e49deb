"""The model that reads a page for the actor, so that the page never fills the actor's context."""

from editact.config.settings import Settings
from editact.core.clipping import clip
from editact.core.errors import ContextOverflowError, ModelError, ServiceError, describe
from editact.core.markup import Markup
from editact.core.messages import Message
from editact.core.protocols import Request
from editact.editing.prompt_files import PromptFiles
from editact.models.role import RoleModel

BYTES_A_TOKEN = 2
SMALLEST_PAGE_BYTES = 500
MAX_QUESTION_BYTES = 4000

_MARKUP = Markup("page")


class Reader:
    """Answers a question from one page."""

    def __init__(self, settings: Settings) -> None:
        self.model = RoleModel(settings, "reader")
        self._system = Message.of("system", PromptFiles(settings.prompts).render("reader.md"))

    async def answer(self, question: str, page: str) -> str:
        """Leave out the middle of a page that does not fit, and say so."""
        room = self.model.context_tokens * BYTES_A_TOKEN
        while True:
            shown = _MARKUP.tagged("page", clip(page, room))
            wanted = _MARKUP.escaped(clip(question, MAX_QUESTION_BYTES))
            asked = Message.of("user", f"{shown}\n{wanted}")
            try:
                reply = await self.model.ask(Request(messages=[self._system, asked], temperature=0))
            except ModelError as error:
                room = min(room, len(page.encode(errors="replace"))) // 2
                if not isinstance(error, ContextOverflowError) or room < SMALLEST_PAGE_BYTES:
                    raise ServiceError(f"the page reader failed: {describe(error)}") from None
            else:
                is_cut = len(page.encode(errors="replace")) > room
                notice = "\n[The page is long, and its middle was not read.]" * is_cut
                return (reply.message.text.strip() or "(the reader found nothing)") + notice
