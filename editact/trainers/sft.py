"""`editact train sft`: fine-tuning on the marked turns."""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

from editact.config.settings import TrainSettings
from editact.core import jsonio
from editact.core.errors import InputError
from editact.core.progress import show_status
from editact.models.local.trained import Trained
from editact.trainers.examples import Tokenizing, read_rows
from editact.trainers.trainer import Training


def train_sft(
    files: Sequence[Path], out: Path, settings: TrainSettings, validation: Path | None
) -> Trained:
    """Train, or go on from the last checkpoint in `out`, and save a whole model there."""
    import trl

    from editact.trainers.token_files import tokenized

    show_status("checking the rows")
    digest, profile = _read_through(files)
    training = Training(settings, out, {"data": digest})
    if training.finished:
        return training.finished
    own = {
        "learning_rate": settings.learning_rate or (2e-4 if settings.lora_rank else 2e-5),
        "gradient_accumulation_steps": settings.batch_size,
        "eval_strategy": "epoch" if validation else "no",
    }
    # The rows are already tokens with their labels, and TRL must not cut them.
    fixed = {"max_length": None, "dataset_kwargs": {"skip_prepare_dataset": True}}
    tokenizing = Tokenizing(training.tokenizer, training.in_text, settings.loss == "all")
    arguments, most = training.arguments(trl.SFTConfig, own, fixed), training.max_length
    with tempfile.TemporaryDirectory(prefix="editact-tokens-") as cache:
        examples = tokenized(files, tokenizing, most, Path(cache, "train"))
        apart = validation and tokenized([validation], tokenizing, most, Path(cache, "validation"))
        about = {"profile": profile, "sequences": len(examples)}
        return training.run(
            trl.SFTTrainer, arguments, about, train_dataset=examples, eval_dataset=apart
        )


def _read_through(files: Sequence[Path]) -> tuple[str, str | None]:
    """Name any bad row now. Returns the rows' digest, and the profile of their prompts."""
    digest, profiles, count = hashlib.sha256(), set[str](), 0
    for row in read_rows(files):
        digest.update(
            jsonio.encode(
                [[m.chat for m in row.request.messages], [t.chat for t in row.request.tools]]
            )
        )
        profiles, count = profiles | {row.profile} - {""}, count + 1
    if not count:
        raise InputError(f"{files[0]}: there is no row in it")
    return digest.hexdigest()[:16], min(profiles) if len(profiles) == 1 else None
