"""A finished ReAct run, as the strategies that fork from it need it."""

from pathlib import Path
from typing import NamedTuple, Self

from editact.compare.snapshots import FORMAT_VERSION, SNAPSHOTS_FILE, Snapshots
from editact.core.messages import ToolSpec
from editact.io.json_files import read_stored
from editact.loop.strategies.forking import RecordedStep, recorded_steps
from editact.records.format import PATCH_FILE, Run, ToolsEvent
from editact.records.reader import read_events, read_run
from editact.tasks.grading import WORK_FILE


class SharedRun(NamedTuple):
    """Picklable, for Ray workers. `work` holds the patch or the files that were graded."""

    strategy: str
    run: Run
    tools: list[ToolSpec]
    steps: list[RecordedStep]
    snapshots: Snapshots
    work: dict[str, bytes]

    @classmethod
    def read(cls, strategy: str, folder: Path) -> Self:
        """Read a run's folder, or raise `InputError` if a file is missing or damaged."""
        events = list(read_events(folder))
        snapshots = read_stored(folder / SNAPSHOTS_FILE, Snapshots, FORMAT_VERSION)
        chats = next((event.tools for event in events if isinstance(event, ToolsEvent)), [])
        steps = [
            step._replace(tool_usage=usage)
            for step, usage in zip(recorded_steps(events), snapshots.tool_usage, strict=True)
        ]
        files = (folder / name for name in (PATCH_FILE, WORK_FILE))
        work = {file.name: file.read_bytes() for file in files if file.exists()}
        tools = list(map(ToolSpec.from_chat, chats))
        return cls(strategy, read_run(folder), tools, steps, snapshots, work)
