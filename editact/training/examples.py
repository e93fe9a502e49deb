"""Reading training rows, and tokenizing them with loss on the marked turns only."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import datasets

from editact.core import jsonio
from editact.core.errors import InputError, ModelError, suggest
from editact.core.jsonio import Json
from editact.core.messages import Message, ToolSpec
from editact.core.progress import log, show_status
from editact.core.protocols import Request
from editact.core.text import shared_length
from editact.editing.parts import PROFILES
from editact.io.json_files import check_version, located, read_records
from editact.models.local.templating import Template
from editact.models.text_actions import MISREAD, as_text, reads_back
from editact.reports.text import plural
from editact.training.rows import FORMAT_VERSION

NO_LOSS = -100
NAMED_ROWS = 5

_OTHER_TURN = Message.of("assistant", "\ue000")


class ChatRow(NamedTuple):
    """A chat to train on. `marked` holds the negative indices of the turns that carry loss."""

    location: str
    request: Request
    marked: list[int]
    profile: str


def read_rows(files: Sequence[Path]) -> Iterator[ChatRow]:
    """Read exported rows, or any chats. An assistant turn has loss unless its weight is 0."""
    for file in files:
        for line, record in read_records(file):
            with located(file, line):
                check_version({"version": FORMAT_VERSION} | record, FORMAT_VERSION)
                if not isinstance(record.get("messages"), list):
                    raise ValueError("a row needs messages; make rows with `editact export`")
                if not isinstance(record.get("tools") or [], list):
                    raise ValueError("its tools must be a list")
                messages = list(map(read_message, record["messages"]))
                marked = [
                    n - len(messages)
                    for n, message in enumerate(messages)
                    if n and message.role == "assistant" and _has_loss(message)
                ]
                if not marked:
                    raise ValueError("no turn in it carries loss")
                request = Request(
                    messages=messages,
                    tools=tuple(map(ToolSpec.from_chat, record.get("tools") or ())),
                    tool_choice=None if record.get("calls_tools", True) else "none",
                )
                if (profile := str(record.get("profile") or "")) not in ("", *PROFILES):
                    raise ValueError(f"unknown profile {profile!r}; {suggest(profile, PROFILES)}")
            yield ChatRow(f"{file}:{line}", request, marked, profile)


def read_message(chat: object) -> Message:
    """Read a row's message, with its reasoning in any field that `export` may have put it in."""
    message = Message.from_chat(chat)
    if message.reasoning or "thinking" not in message.chat:
        return message
    return Message.from_chat(message.chat | {"reasoning": message.chat["thinking"]})


def _has_loss(message: Message) -> bool:
    if (weight := message.chat.get("weight")) not in (None, 0, 1):
        raise ValueError(f"a weight is 0 or 1, not {weight!r:.40}")
    return weight != 0


class RowTokenizer:
    """Finds each turn by rendering the chat up to it, so a template needs no generation marks."""

    def __init__(self, tokenizer: Any, in_text: bool, all_tokens: bool) -> None:
        self._tokenizer, self._template = tokenizer, Template(tokenizer)
        self._in_text, self._all_tokens = in_text, all_tokens
        self._ends = tuple({tokenizer.eos_token, *self._template.control_tokens})
        self.without_reasoning = self.misread = 0

    def examples(self, row: ChatRow) -> Iterator[Json]:
        """Yield one sequence, or one for each turn where the template rewrites earlier turns.

        Raises `ModelError`, before the first, if the template cannot write the row.
        """
        request = as_text(row.request) if self._in_text else row.request
        messages, tools = request.messages, request.tools
        if self._all_tokens:
            text = self._template.render(messages, tools, open_turn=False)
            yield self._tokens(text, [(0, len(text))])
            return
        ends = [len(messages) + n + 1 for n in row.marked if self._reads_back(row.request, n)]
        self.misread += len(row.marked) - len(ends)
        if not ends:
            raise ModelError(MISREAD)
        whole, spans = self._render_turn(messages[: ends[-1]], tools)[0], []
        for end in ends:
            text, start = self._render_turn(messages[:end], tools)
            self._check_rendered(messages[end - 1], text[start:])
            spans += [(start, len(text))] * whole.startswith(text)
        if len(spans) == len(ends):
            yield self._tokens(whole, spans)
        else:
            turns = (self._render_turn(messages[:end], tools) for end in ends)
            yield from (self._tokens(text, [(start, len(text))]) for text, start in turns)

    def last_turn(self, request: Request) -> tuple[str, str]:
        """Return the text before a chat's last turn, and that turn's, or raise `ModelError`."""
        if not self._reads_back(request, -1):
            raise ModelError(MISREAD)
        request = as_text(request) if self._in_text else request
        text, start = self._render_turn(request.messages, request.tools)
        self._check_rendered(request.messages[-1], text[start:])
        return text[:start], text[start:]

    def _reads_back(self, request: Request, turn: int) -> bool:
        return not self._in_text or reads_back(request.messages[turn], request)

    def _render_turn(self, messages: list[Message], tools: Sequence[ToolSpec]) -> tuple[str, int]:
        """Return the text up to the last turn's end token, and where that turn begins."""
        prompt = self._template.render(messages[:-1], tools, open_turn=True)
        text = self._template.render(messages, tools, open_turn=False).rstrip()
        if not text.startswith(prompt):
            # The turn before may be written differently when it is the last one.
            prompt = self._template.render([*messages[:-1], _OTHER_TURN], tools, open_turn=False)
        start = len(prompt) if text.startswith(prompt) else shared_length(prompt, text)
        if not text[start:].strip():
            raise ModelError("the model's chat template shows nothing of a marked turn")
        # Without an end token under the loss, a model never learns to stop.
        return text if text.endswith(self._ends) else text + self._tokenizer.eos_token, start

    def _check_rendered(self, turn: Message, rendered: str) -> None:
        names = Counter(call.name for call in turn.calls)
        if any(rendered.count(name) < count for name, count in names.items()):
            raise ModelError("the model's chat template leaves out a call of a marked turn")
        first_words = re.search(r"\w[\w ]{0,40}\w", turn.reasoning)
        self.without_reasoning += bool(first_words and first_words[0] not in rendered)

    def _tokens(self, text: str, spans: list[tuple[int, int]]) -> Json:
        encoded = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        tokens, labels, remaining = list(encoded["input_ids"]), [], spans[::-1]
        for token, (start, end) in zip(tokens, encoded["offset_mapping"], strict=True):
            while remaining and start >= remaining[-1][1]:
                remaining.pop()
            labels.append(token if remaining and end > remaining[-1][0] else NO_LOSS)
        return {"input_ids": tokens, "labels": labels}


def tokenize_files(
    files: Sequence[Path], tokenizer: RowTokenizer, max_length: int, cache: Path
) -> Any:
    """Return a data set of the sequences that have at most `max_length` tokens."""
    problems, kept, limit = dict[str, str](), 0, f"{max_length:,} (train.max_length)"
    tokenizer.without_reasoning = tokenizer.misread = 0
    with (file := cache.with_suffix(".jsonl")).open("wb") as tokens:
        for row in read_rows(files):
            show_status(f"tokenizing {row.location}")
            try:
                for example in tokenizer.examples(row):
                    if (length := len(example["input_ids"])) > max_length:
                        problems[row.location] = f"has {length:,} tokens, over {limit}"
                    else:
                        tokens.write(jsonio.encode(example) + b"\n")
                        kept += 1
            except ModelError as error:
                problems[row.location] = f"cannot be written: {error}"
    named = "; ".join(" ".join(each) for each in islice(problems.items(), NAMED_ROWS))
    if not kept:
        raise InputError(f"nothing is left to train on: {named or 'there is no row'}")
    if problems:
        log.warning("%s left out, whole or in part: %s", plural(len(problems), "row"), named)
    if tokenizer.misread:
        log.warning("no loss on %s: %s", plural(tokenizer.misread, "turn"), MISREAD)
    if lost := tokenizer.without_reasoning:
        hint = "train.actions: text keeps it"
        log.warning("the chat template drops the reasoning of %s; %s", plural(lost, "turn"), hint)
    return datasets.Dataset.from_json(str(file), cache_dir=str(cache))
