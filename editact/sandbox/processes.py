"""Finding the processes that one command started, by reading `/proc`."""

from typing import NamedTuple

# Both use only builtins, so they still work when a sandbox has used up its processes.
LIST_IDS = "echo /proc/[0-9]*"
LIST_STATS = 'for f in /proc/[0-9]*/stat; do read -r l <"$f" && printf "%s\\n" "$l"; done'


class _Process(NamedTuple):
    parent: int
    session: int


def started_by_command(stats: str, ids_before: str, shell: int, isolated: bool) -> list[int]:
    """List what the running command started, sparing earlier background jobs and their children.

    `isolated` says that the sandbox has a process table of its own, so every orphan in it is ours.
    """
    table = {}
    for line in stats.split("\n"):
        pid, _, _ = line.partition(" ")
        fields = line.rpartition(") ")[2].split()
        if pid.isdigit() and len(fields) > 3 and fields[0] != "Z":
            table[int(pid)] = _Process(parent=int(fields[1]), session=int(fields[3]))
    before = {int(name[6:]) for name in ids_before.split() if name[6:].isdigit()}
    if shell not in table or shell not in before:
        return []
    above_shell = set(_lineage(table[shell].parent, table))

    def is_from_command(pid: int) -> bool:
        line = _lineage(pid, table)
        older = next((ancestor for ancestor in line if ancestor in before), None)
        in_session = any(table[p].session == table[shell].session for p in line if p not in before)
        return older == shell or (older in above_shell and (isolated or in_session))

    return [pid for pid in table if pid not in before and is_from_command(pid)]


def _lineage(pid: int, table: dict[int, _Process]) -> list[int]:
    """Return a process and its ancestors."""
    lineage: list[int] = []
    while pid in table and pid not in lineage:
        lineage.append(pid)
        pid = table[pid].parent
    return lineage
