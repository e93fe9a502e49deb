"""`export --for`: rows as another trainer reads them, with loss on the same turns.

Only OpenAI reads `weight`. TRL trains on a row's completion, so each turn gets a row. LLaMA-Factory
and verl train on all of the assistant's turns, so a row ends before a turn that carries no loss,
and the next quotes the history in its first message.
"""

import json
import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count, groupby, pairwise
from pathlib import Path
from typing import IO

from editact.core import jsonio
from editact.core.grouping import group_by
from editact.core.jsonio import Json
from editact.core.messages import Message, ToolSpec
from editact.core.protocols import Request
from editact.io.files import read_text
from editact.io.json_files import located
from editact.models.local.templating import for_template
from editact.models.text_actions import MISREAD, as_text, reads_back

ROW_GROUP_BYTES = 16 * 2**20

_OPENAI_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_TEXT_ADVICE = (
    " If the model's chat template has no tools, or is that of gpt-oss, Llama 3 or Muse Glimmer, "
    "export with train.actions: text."
)
# The Hermes format, in the words that Qwen's models were trained on.
_HERMES_TOOLS = """# Tools

You may call one or more functions to assist with the user query.

You are provided with function signatures within <tools></tools> XML tags:
<tools>
%s
</tools>

For each function call, return a json object with function name and arguments within \
<tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>"""

Chat = list[Json]


class TrainerRows:
    """Converts rows for one trainer, and counts in `dropped` what it leaves out or moves."""

    suffix = ".jsonl"
    takes_pairs = True
    takes_reasoning_field = True
    # Whether a row's history can hold a turn of the assistant that carries no loss.
    _masks_history = True

    def __init__(self, per_turn: bool, in_text: bool, field: str, dropped: Counter[str]) -> None:
        self._per_turn, self._in_text = per_turn, in_text
        self._field, self._dropped = field, dropped

    def lines(self, row: Json) -> Iterator[bytes]:
        """Yield the trainer's rows for one of ours, one at a time, since each repeats a history."""
        if "messages" in row:
            chat, tools = self._tidied(row["messages"], row, self._dropped)
            ends = [n + 1 for n, message in enumerate(chat) if message.get("weight")]
            later = chat[max(ends, default=0) :]
            self._dropped["turn: no later one carries loss"] += sum(map(_is_turn, later))
            rows = self._chats(chat, tools, ends) if ends else ()
        else:
            both = _request(row["chosen"] + row["rejected"], row)
            if self._in_text and not all(reads_back(turn, both) for turn in both.messages):
                self._dropped[f"pair: {MISREAD}"] += 1
                return iter(())
            chat, tools = self._tidied(row["prompt"] + row["chosen"], row, self._dropped)
            other, _ = self._tidied(row["prompt"] + row["rejected"], row, Counter())
            rows = self._pairs(chat[:-1], tools, chat[-1], other[-1])
        # No trainer's loader takes a lone surrogate, even as an escape.
        return (f"{_json(each)}\n".encode(errors="replace") for each in rows)

    @contextmanager
    def writer(self, file: IO[bytes]) -> Iterator[Callable[[bytes], object]]:
        """Yield a function that writes a line to a file."""
        yield file.write

    def index(self, files: Mapping[Path, bool], pairs: bool) -> dict[Path, bytes]:
        """Return any other files that the trainer needs. `files` says which of ours now exist."""
        return {}

    def advice(self, out: Path, rows: int) -> str:
        """Say how to train on the file."""
        raise NotImplementedError

    def _chats(self, chat: Chat, tools: list[Json], ends: list[int]) -> Iterable[Json]:
        """Write a chat. Each of `ends` is its length up to a turn that carries loss."""
        raise NotImplementedError

    def _pairs(self, prompt: Chat, tools: list[Json], better: Json, worse: Json) -> Iterable[Json]:
        raise NotImplementedError

    def _tidied(self, chat: Chat, row: Json, dropped: Counter[str]) -> tuple[Chat, list[Json]]:
        """Return a chat and its tools in the strictest form that any trainer asks for."""
        ordered = _with_results_in_order(chat, dropped)
        chat = _with_users_joined(_with_loss_checked(ordered, dropped))
        if not self._in_text:
            return chat, [_declaration(ToolSpec.from_chat(tool)) for tool in row["tools"]]
        request = _request(chat, row)
        written = [for_template(message) for message in as_text(request).messages]
        for before, after in zip(reversed(request.messages), reversed(written), strict=False):
            if weight := before.chat.get("weight"):
                after["weight"] = weight * reads_back(before, request)
                dropped[f"loss: {MISREAD}"] += not after["weight"]
        if not self._masks_history and "messages" in row:
            # Here the format's example would carry loss, or else turn every row into a quotation.
            turns = sum(not message.is_instruction for message in request.messages)
            example = slice(1, len(written) - turns)
            dropped["example: left out, so that it carries no loss"] += bool(written[example])
            del written[example]
        return _with_users_joined(written), []

    def _stretches(self, chat: Chat, ends: list[int], cuts: Sequence[int] = ()) -> Iterator[Chat]:
        """Split a chat into chats in which all turns carry loss, and also before each of `cuts`."""
        turns = [n for n, message in enumerate(chat) if _is_turn(message)]
        if self._per_turn:
            stretches = [[end - 1] for end in ends]
        else:
            alike = groupby(turns, lambda n: (bool(chat[n].get("weight")), bisect(cuts, n)))
            stretches = [list(numbers) for (has_loss, _), numbers in alike if has_loss]
        for stretch in stretches:
            part = chat[: stretch[-1] + 1]
            yield part if stretch[0] == turns[0] else self._quoting(part, stretch[0])

    def _quoting(self, chat: Chat, start: int) -> Chat:
        """Quote all that is between the system prompt and `start` in one message of the user's."""
        self._dropped["history: quoted in a row's first message"] += 1
        system = [message for message in chat[:1] if message["role"] == "system"]
        quoted = (f"{m['role'].title()}: {_in_hermes(m)}" for m in chat[len(system) : start])
        return [*system, {"role": "user", "content": "\n\n".join(quoted)}, *chat[start:]]


class _Trl(TrainerRows):
    @contextmanager
    def writer(self, file: IO[bytes]) -> Iterator[Callable[[bytes], object]]:
        """Give the first row's messages a key that no other has, and that no template reads.

        `datasets` types a column by the file's start. If all messages there look alike, it fills
        later ones with nulls or refuses them. If they differ, it keeps each as it is.
        """

        def write(line: bytes) -> None:
            if not file.tell():
                row = jsonio.decode(line)
                for name in row.keys() - {"tools"}:
                    row[name] = [message | {"first_row": True} for message in row[name]]
                line = f"{_json(row)}\n".encode()
            file.write(line)

        yield write

    def advice(self, out: Path, rows: int) -> str:
        return "For TRL, set max_length above the longest row." + _TEXT_ADVICE * (not self._in_text)

    def _chats(self, chat: Chat, tools: list[Json], ends: list[int]) -> Iterable[Json]:
        chat, declared = [jsonio.without(each, "weight") for each in chat], _json(tools)
        for end in ends:
            yield {"prompt": chat[: end - 1], "completion": [chat[end - 1]], "tools": declared}

    def _pairs(self, prompt: Chat, tools: list[Json], better: Json, worse: Json) -> Iterable[Json]:
        yield {"prompt": prompt, "chosen": [better], "rejected": [worse], "tools": _json(tools)}


class _OpenAi(TrainerRows):
    takes_reasoning_field = False

    def advice(self, out: Path, rows: int) -> str:
        few = " It takes no fewer than 10 rows." * (rows < 10)
        return f"For OpenAI, upload {out.name} with the purpose fine-tune.{few}"

    def _chats(self, chat: Chat, tools: list[Json], ends: list[int]) -> Iterable[Json]:
        if not self._has_valid_names(chat, tools):
            return
        chat, declared = list(map(self._message, chat)), {"tools": tools} if tools else {}
        chat = [{**m, "weight": m.get("weight", 0)} if _is_turn(m) else m for m in chat]
        if not self._per_turn:
            yield {"messages": chat[: ends[-1]]} | declared
            return
        context = [m | {"weight": 0} if _is_turn(m) else m for m in chat]
        for end in ends:
            yield {"messages": [*context[: end - 1], chat[end - 1]]} | declared

    def _pairs(self, prompt: Chat, tools: list[Json], better: Json, worse: Json) -> Iterable[Json]:
        if self._has_valid_names([*prompt, better, worse], tools):
            declared = {"tools": tools} if tools else {}
            yield {
                "input": {"messages": list(map(self._message, prompt))} | declared,
                "preferred_output": [self._message(better)],
                "non_preferred_output": [self._message(worse)],
            }

    def _has_valid_names(self, chat: Chat, tools: list[Json]) -> bool:
        named = [*(each["function"] for each in tools), *(f for m in chat for f in _calls(m))]
        is_valid = all(_OPENAI_TOOL_NAME.fullmatch(function["name"]) for function in named)
        self._dropped["row: OpenAI refuses the name of a tool"] += not is_valid
        return is_valid

    def _message(self, message: Json) -> Json:
        calls = [
            call | {"function": function | {"arguments": _json(function["arguments"])}}
            for call, function in zip(message.get("tool_calls", ()), _calls(message), strict=True)
        ]
        return message | {"tool_calls": calls} if calls else message


class _ShareGpt(TrainerRows):
    """LLaMA-Factory's form. It takes only turns that alternate, and no ids."""

    def __init__(self, per_turn: bool, in_text: bool, field: str, dropped: Counter[str]) -> None:
        super().__init__(per_turn, in_text, field, dropped)
        self._masks_history = per_turn

    def index(self, files: Mapping[Path, bool], pairs: bool) -> dict[Path, bytes]:
        index = next(iter(files)).with_name("dataset_info.json")
        with located(index):
            entries = jsonio.decode(read_text(index)) if index.exists() else {}
            if not isinstance(entries, dict):
                raise ValueError("LLaMA-Factory's list of data sets must be a JSON object")
        names = ("system", "tools", *("chosen", "rejected") * pairs)
        columns = {"messages": "conversations"} | {name: name for name in names}
        entry = {"formatting": "sharegpt", "ranking": pairs, "columns": columns}
        for file, exists in files.items():
            if exists:
                entries[file.stem] = {"file_name": file.name} | entry
            else:
                entries.pop(file.stem, None)
        return {index: f"{json.dumps(entries, indent=2)}\n".encode()}

    def advice(self, out: Path, rows: int) -> str:
        masked = "true" if self._per_turn else "false"
        return (
            f"For LLaMA-Factory, set dataset_dir to this file's folder, dataset: {out.stem}, "
            f"mask_history: {masked}, and cutoff_len above the longest row."
        )

    def _chats(self, chat: Chat, tools: list[Json], ends: list[int]) -> Iterable[Json]:
        parts = (
            (self._alternating(chat[:end]) for end in ends)
            if self._per_turn
            else self._stretches(chat, ends, _turns_after_turns(chat))
        )
        self._count_joined(chat[: ends[-1]])
        return (self._row(part, tools) for part in parts)

    def _pairs(self, prompt: Chat, tools: list[Json], better: Json, worse: Json) -> Iterable[Json]:
        self._count_joined(prompt)
        row = self._row(self._alternating([*prompt, better]), tools)
        chosen = row["conversations"].pop()
        yield row | {"chosen": chosen, "rejected": self._turn(worse)}

    def _alternating(self, chat: Chat) -> Chat:
        """Quote the history before the last turn that follows another with nothing between."""
        cuts = _turns_after_turns(chat)
        return self._quoting(chat, cuts[-1]) if cuts else chat

    def _count_joined(self, chat: Chat) -> None:
        joined = sum((a["role"], b["role"]) == ("tool", "user") for a, b in pairwise(chat))
        self._dropped["message: the user's, joined to the result before it"] += joined

    def _row(self, chat: Chat, tools: list[Json]) -> Json:
        system = chat[0]["content"] if chat[0]["role"] == "system" else ""
        conversations, heard = list[Json](), list[Json]()
        for message in chat[chat[0]["role"] == "system" :]:
            if _is_turn(message):
                self._dropped["message: an empty one, added before an opening turn"] += not heard
                conversations += [self._heard(heard), self._turn(message)]
                heard = []
            else:
                heard.append(message)
        return {"conversations": conversations, "system": system, "tools": _json(tools)}

    def _heard(self, messages: Chat) -> Json:
        """Join all that stands between two turns. Results are joined as LLaMA-Factory does it."""
        results = [message["content"] for message in messages if message["role"] == "tool"]
        said = [message["content"] for message in messages if message["role"] != "tool"]
        if not results:
            return {"from": "human", "value": "\n\n".join(said)}
        joined = "\n</tool_response>\n<tool_response>\n".join(results)
        return {"from": "observation", "value": "\n\nUser: ".join([joined, *said])}

    def _turn(self, message: Json) -> Json:
        text, calls = message["content"], _calls(message)
        text += "\n" * bool(text and calls)
        if self._field != "content" and (reasoning := message.get(self._field)):
            text = f"<think>\n{reasoning}\n</think>\n\n{text}"
        if not calls:
            return {"from": "gpt", "value": text}
        value = _json(calls if len(calls) > 1 else calls[0])
        if text:
            # It takes the first pair of these tags for the calls, and writes all else before them.
            tagged = "<tool_call>{}</tool_call>".format(value.replace("<", r"\u003c"))
            value = tagged + text if "<tool_call>" in text else text + tagged
        return {"from": "function_call", "value": value}


class _Verl(TrainerRows):
    """Parquet would give each call the arguments of all others, so tools and calls are text."""

    suffix = ".parquet"
    takes_pairs = False
    takes_reasoning_field = False
    _masks_history = False

    @contextmanager
    def writer(self, file: IO[bytes]) -> Iterator[Callable[[bytes], object]]:
        import pyarrow
        from pyarrow import parquet

        message = pyarrow.struct({"role": pyarrow.string(), "content": pyarrow.string()})
        schema = pyarrow.schema({"messages": pyarrow.list_(message)})
        waiting = bytearray()

        def flush() -> None:
            rows = [jsonio.decode(bytes(line)) for line in waiting.splitlines()]
            table.write_table(pyarrow.Table.from_pylist(rows, schema))
            waiting.clear()

        def write(line: bytes) -> None:
            if len(waiting) > ROW_GROUP_BYTES:
                flush()
            waiting.extend(line)

        with parquet.ParquetWriter(file, schema) as table:
            yield write
            flush()

    def advice(self, out: Path, rows: int) -> str:
        return (
            f"For verl, name {out.name} in data.train_files, and set data.max_length above the "
            "longest row. A thinking model also needs data.ignore_input_ids_mismatch=True."
        )

    def _chats(self, chat: Chat, tools: list[Json], ends: list[int]) -> Iterable[Json]:
        if tools:
            system = [m["content"] for m in chat[:1] if m["role"] == "system"]
            text = "\n\n".join([*system, _HERMES_TOOLS % "\n".join(map(_json, tools))])
            chat = [{"role": "system", "content": text}, *chat[len(system) :]]
            ends = [end + (not system) for end in ends]
        return ({"messages": list(self._messages(part))} for part in self._stretches(chat, ends))

    def _messages(self, chat: Chat) -> Iterator[Json]:
        for role, messages in groupby(chat, lambda message: message["role"]):
            texts = map(_in_hermes, messages)
            if role == "tool":
                yield {"role": "user", "content": "\n".join(texts)}
            else:
                yield from ({"role": role, "content": text} for text in texts)


TRAINERS = {"trl": _Trl, "openai": _OpenAi, "sharegpt": _ShareGpt, "verl": _Verl}


def _request(chat: Chat, row: Json) -> Request:
    return Request(
        messages=list(map(Message.from_chat, chat)),
        tools=tuple(map(ToolSpec.from_chat, row["tools"])),
        tool_choice=None if row.get("calls_tools", True) else "none",
    )


def _with_loss_checked(chat: Iterable[Json], dropped: Counter[str]) -> Iterator[Json]:
    """Make each weight 0 or 1. An empty turn teaches nothing, and a first one has no prompt."""
    is_first = True
    for message in chat:
        if "weight" in message:
            if not any(message[key] for key in message.keys() - {"role", "weight"}):
                dropped["turn: it is empty"] += 1
                continue
            dropped["loss: nothing comes before it"] += bool(is_first and message["weight"])
            message = message | {"weight": int(bool(message["weight"]) and not is_first)}
        is_first = False
        yield message


def _with_results_in_order(chat: Chat, dropped: Counter[str]) -> Iterator[Json]:
    """Follow each turn with one result for each call, in the calls' order, under new ids."""
    ids = (f"call{n:05}" for n in count(1))  # Mistral's templates take only nine letters or digits.
    starts = [n for n, message in enumerate(chat) if message["role"] != "tool"]
    yield from _as_the_users(chat[: min(starts, default=None)], dropped)
    for start, end in pairwise([*starts, len(chat)]):
        message = dict(chat[start])
        waiting = group_by(chat[start + 1 : end], lambda result: result["tool_call_id"])
        calls, results = [], []
        for call in message.pop("tool_calls", ()):
            answers = waiting.get(call["id"]) or waiting.get("")
            if not answers and end < len(chat):
                dropped["call: no result"] += 1
                continue
            calls.append(call | {"id": next(ids)})
            results += [answers.pop(0) | {"tool_call_id": calls[-1]["id"]}] if answers else []
        yield message | {"tool_calls": calls} if calls else message
        yield from results
        yield from _as_the_users([each for rest in waiting.values() for each in rest], dropped)


def _as_the_users(results: Chat, dropped: Counter[str]) -> Chat:
    dropped["result: no call, so it is the user's text"] += len(results)
    return [{"role": "user", "content": result["content"]} for result in results]


def _with_users_joined(messages: Iterable[Json]) -> Chat:
    """Join the user's messages that follow each other, since some templates refuse them."""
    chat: Chat = []
    for is_user, group in groupby(messages, lambda message: message["role"] == "user"):
        if is_user:
            chat.append({"role": "user", "content": "\n\n".join(m["content"] for m in group)})
        else:
            chat += group
    return chat


def _declaration(tool: ToolSpec) -> Json:
    """Declare a tool with every field that some template reads, and no provider's own."""
    schema = {"type": "object", "properties": {}} | tool.parameters
    return ToolSpec.of(tool.name, tool.description, schema).chat


def _in_hermes(message: Json) -> str:
    """Write a message's calls, or a result, as text."""
    if message["role"] == "tool":
        return f"<tool_response>\n{message['content']}\n</tool_response>"
    calls = (f"<tool_call>\n{_json(function)}\n</tool_call>" for function in _calls(message))
    return "\n".join(filter(None, (message["content"], *calls)))


def _calls(message: Json) -> list[Json]:
    return [call["function"] for call in message.get("tool_calls", ())]


def _turns_after_turns(chat: Chat) -> list[int]:
    return [n for n, pair in enumerate(pairwise(chat), start=1) if all(map(_is_turn, pair))]


def _is_turn(message: Json) -> bool:
    return bool(message["role"] == "assistant")


def _json(value: Json | Sequence[Json]) -> str:
    """Write JSON with the spacing of chat templates."""
    return json.dumps(value, ensure_ascii=False)
