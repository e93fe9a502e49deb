"""`editact train dpo`: training on pairs of a better and a worse turn."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from editact.config.sections.runs import TrainSettings
from editact.core.errors import InputError, ModelError
from editact.core.jsonio import Json
from editact.core.messages import ToolSpec
from editact.core.progress import log, show_status
from editact.core.protocols import Request
from editact.core.text import digest_of, shared_length
from editact.io.json_files import check_version, located, read_records
from editact.models.local.embedded import Trained
from editact.training.examples import RowTokenizer, read_message
from editact.training.rows import FORMAT_VERSION
from editact.training.trainer import Training

_SIDES = ("chosen", "rejected")


def train_dpo(files: Sequence[Path], out: Path, settings: TrainSettings) -> Trained:
    """Train, resuming from any checkpoint in `out`, and save a standalone model there."""
    import datasets
    import trl

    show_status("checking the pairs")
    pairs = list(_read_pairs(files))
    chats = ([message.chat for message in side.messages] for _, both in pairs for side in both)
    digest = digest_of(*map(repr, chats))
    training = Training(settings, out, {"data": digest, "method": "dpo"})
    if training.finished:
        return training.finished
    defaults = {"learning_rate": settings.learning_rate or (5e-5 if settings.lora_rank else 5e-6)}
    arguments = training.arguments(trl.DPOConfig, defaults, {"max_length": None})
    if not (rows := list(_rendered(pairs, training))):
        raise InputError(f"{files[0]}: there is no pair in it to train on")
    dataset = datasets.Dataset.from_list(rows)
    return training.run(trl.DPOTrainer, arguments, {"sequences": len(rows)}, train_dataset=dataset)


def _read_pairs(files: Sequence[Path]) -> Iterator[tuple[str, list[Request]]]:
    for file in files:
        for line, record in read_records(file):
            with located(file, line):
                check_version({"version": FORMAT_VERSION} | record, FORMAT_VERSION)
                if not all(isinstance(record.get(key), list) for key in ("prompt", *_SIDES)):
                    raise ValueError(
                        "a pair needs the messages prompt, chosen and rejected; "
                        "make pairs with `editact export --format preference`"
                    )
                if any(len(record[side]) != 1 for side in _SIDES):
                    raise ValueError("chosen and rejected must be one turn each")
                tools = tuple(map(ToolSpec.from_chat, record.get("tools") or ()))
                chats = (map(read_message, record["prompt"] + record[side]) for side in _SIDES)
                both = [Request(messages=list(chat), tools=tools) for chat in chats]
            yield f"{file}:{line}", both


def _rendered(pairs: Sequence[tuple[str, list[Request]]], training: Training) -> Iterator[Json]:
    """Write each pair as text, as the model will be prompted. One that does not fit is left out."""
    rendering = RowTokenizer(training.tokenizer, training.in_text, False)
    for location, both in pairs:
        try:
            (prompt, chosen), (other_prompt, rejected) = map(rendering.last_turn, both)
            texts, most = (prompt + chosen, prompt + rejected), training.max_length
            if (longest := max(len(training.tokenizer(t).input_ids) for t in texts)) > most:
                raise ModelError(f"it has {longest:,} tokens, and the most is {most:,}")
        except ModelError as error:
            log.warning("%s is left out: %s", location, error)
            continue
        shared = shared_length(prompt, other_prompt)
        yield {
            "prompt": prompt[:shared],
            "chosen": prompt[shared:] + chosen,
            "rejected": other_prompt[shared:] + rejected,
        }
