"""`export --format atif`: runs as they are, for other tools."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from editact.core import jsonio
from editact.core.errors import InputError
from editact.data.targets import writing
from editact.io.files import replacing
from editact.io.redaction import redact_all, scrub
from editact.records.importers import atif


def export_atif(folders: Sequence[Path], out: Path) -> None:
    """Write a `.json` of one run, a `.jsonl` of any number, or else a folder with a file a run."""
    trajectories = (redact_all(atif.written(folder), scrub) for folder in folders)
    suffix = out.suffix.lower()
    if suffix == ".json" and len(folders) > 1:
        raise InputError(
            f"an ATIF file holds one run; for {len(folders)}, name a .jsonl or a folder"
        )
    with writing(out):
        if suffix in (".json", ".jsonl"):
            with replacing(out) as file:
                file.writelines(jsonio.encode(each) + b"\n" for each in trajectories)
            return
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
            (draft := Path(scratch, "files")).mkdir()
            for number, each in enumerate(trajectories, start=1):
                (draft / f"{number}-{each['session_id']}.json").write_text(
                    json.dumps(each, indent=2)
                )
            draft.rename(out)
