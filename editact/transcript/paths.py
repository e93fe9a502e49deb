"""Where an action's files lie, as seen from the working directory, and whether they were there."""

import html
import posixpath
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

from editact.config.project import in_main_checkout
from editact.config.sections.editing import Anchor
from editact.core.messages import Message
from editact.io.files import exists
from editact.transcript.actions import Action
from editact.transcript.facts import Facts, took_place

# The shells that stay in the folder to which a command went.
_KEEP_THEIR_FOLDER = ("Bash", "execute_bash", "terminal")
_REMOVERS = ("rm", "mv", "git", "find", "shred")
# How Claude Code, Cline and Codex state it.
_WORKING_DIRECTORY = re.compile(
    r"(?:[Ww]orking directory: |Working Directory \(|(?P<xml><cwd>))(?P<path>/[^\n<]{0,4096})"
)
# The same in quotes or Markdown. It comes second, since a project's notes may speak of any folder.
_MARKED_UP = re.compile(
    r"""[Ww]orking [Dd]irectory\**(?::| \()[ \t*`'"\u2018\u201c]{0,8}(?P<path>/[^\n<]{0,4096})"""
)
# Where a path in a sentence may end: at any mark but those inside a name, as in `my-app/.v2`.
_PATH_END = re.compile(r"[^\w/.+@~&=%#$-]|[^\w/](?![\w/])")
_MAX_ROOTS = 32
# The `workdir` of a program of Codex's that runs one command.
_WORKDIR = re.compile(r"""\bworkdir["']?\s*:\s*(["'`])(.{0,4096}?)\1""")
# The paths that are looked up on the disk. Any other is read by its text alone.
_POSSIBLE = re.compile(r"(?:/[^/\0\ud800-\udfff]{1,255}){1,50}")


class Paths:
    """Resolves the paths of a step's actions.

    Attributes:
        facts: The facts of that step.
    """

    def __init__(self, facts: Facts, anchor: Anchor | None = None) -> None:
        self.facts, self._anchor = facts, anchor
        self._anchored: dict[Anchor | None, Paths] = {}
        self._projects: dict[str | None, Path | None] = {}
        self._written: dict[Action, list[tuple[str, list[str], bool]]] = {}

    @cached_property
    def roots(self) -> Sequence[str | None]:
        """Each folder that the agent's program may mean as its working directory, or one None.

        Of those that exist in the project on this machine, only the longest is meant.
        """
        stated = (
            message.derive(read)
            for read in (_stated_roots, _marked_up_roots)
            for message in self.facts.history
            if message.is_instruction
        )
        roots: Sequence[str] = next(filter(None, stated), ())
        if not self._anchor:
            return roots or [None]
        inside = (each for each in roots if Path(each).is_relative_to(self._anchor.project))
        existing = [each for each in inside if exists(Path(each))]
        return existing[-1:] or roots or [self._anchor.started_in]

    def seen_from(self, anchor: Anchor | None) -> "Paths":
        """Return the same paths, with readings that start at a project's folder."""
        if anchor == self._anchor:
            return self
        if anchor not in self._anchored:
            self._anchored[anchor] = Paths(self.facts, anchor)
        return self._anchored[anchor]

    def _project(self, root: str | None) -> Path | None:
        """The folder of the rules' file, or the checkout inside it in which the agent works."""
        if self._anchor and root not in self._projects:
            project, folder = Path(self._anchor.project), Path(root or "/")
            inner = (each for each in (folder, *folder.parents) if each.is_relative_to(project))
            checkout = next((each for each in inner if exists(each / ".git")), project)
            self._projects[root] = in_main_checkout(checkout)
        return self._projects.get(root)

    def written(self, action: Action) -> list[tuple[str, list[str], bool]]:
        """Return each path that an action writes, its readings, and whether it goes as a whole."""
        if action not in self._written:
            removed = {
                p for each in action.commands if each.program in _REMOVERS for p in each.writes
            }
            self._written[action] = [
                (path, self._readings(action, path), path in removed and path not in action.creates)
                for path in dict.fromkeys(action.writes)
            ]
        return self._written[action]

    def _readings(self, action: Action, path: str) -> list[str]:
        """Return what a path may be, under each reading of the working directory."""
        full = self._full(action, path)
        readings = (each for root in self.roots for each in self._readings_under(root, full))
        return list(dict.fromkeys(readings))

    def _readings_under(self, root: str | None, full: str) -> list[str]:
        """Return what a path may be, relative to the project or else the working directory.

        A path outside it has none. If it is not known, any ending of an absolute path may be right.
        """
        if not full.startswith(("/", "~", "$")):
            if root:
                full = posixpath.normpath(f"{root}/{full}")
            elif not full.startswith(".."):
                return [full]
        project = self._project(root)
        if _POSSIBLE.fullmatch(full) and project and (found := _in(project, full)):
            return found
        if root and full.startswith("/"):
            relative = posixpath.relpath(full, root)
            return [] if relative.partition("/")[0] == ".." else [relative]
        parts = full.split("/")[-50:]
        return ["/".join(parts[start:]) for start in range(1, len(parts))]

    def existed(self, action: Action, path: str) -> bool:
        """Whether a file was there before the agent first wrote it, as far as the history shows.

        It was if that write changed it in place, or if an earlier action had shown it.
        """
        earlier = [each for each in reversed(self.facts.actions) if each.outcome != "denied"]
        writers = (
            n for n, each in enumerate(earlier) if took_place(each) and _covers(each.writes, path)
        )
        first = next(writers, len(earlier))
        if not _covers([*earlier, action][first].creates, path):
            return True
        name = "/".join(path.split("/")[-2:])
        reads = (each for each in earlier[:first] if each.result and each.outcome != "failed")
        return any(
            name in each.text or (each.result and name in each.result.text) for each in reads
        )

    def _full(self, action: Action, path: str) -> str:
        folder = _workdir(action)
        if isinstance(told := action.turn.chat.get("cwd"), str):  # A hook is told where it runs.
            folder = told
        elif action.call.name in _KEEP_THEIR_FOLDER and not path.startswith("/"):
            folder = self._shells_folder
        from_home = path.startswith(("~", "$"))
        return posixpath.normpath(path if from_home else posixpath.join(folder, path))

    @cached_property
    def _shells_folder(self) -> str:
        folder = ""
        for action in self.facts.actions:
            if "cd " not in action.call.arguments or not (result := action.result):
                continue
            goes_back = action.script.folder.endswith("-")
            if goes_back or "cwd was reset" in result.text or folder.startswith("/"):
                break
            if result.ran and "cd: " not in result.text:
                folder = posixpath.join(action.script.folder, folder)
        return folder


def _stated_roots(message: Message) -> tuple[str, ...]:
    if not (found := _WORKING_DIRECTORY.search(message.text)):
        return ()
    if found["xml"]:
        return (html.unescape(found["path"]).strip(),)
    return _paths_at_start(found["path"].strip())


def _marked_up_roots(message: Message) -> tuple[str, ...]:
    return _paths_at_start(found["path"]) if (found := _MARKED_UP.search(message.text)) else ()


def _paths_at_start(line: str) -> tuple[str, ...]:
    """Return each path that a line may begin with, shortest first. A name may hold any mark."""
    shorter = (line[: end.start()] for end in islice(_PATH_END.finditer(line), _MAX_ROOTS))
    return tuple(dict.fromkeys((*shorter, line)))


def _workdir(action: Action) -> str:
    values = action.call.values
    program = action.call.arguments if values is None else str(values.get("input"))
    if program.count("tools.exec_command") == 1 and (found := _WORKDIR.search(program)):
        return found[2]
    return given if isinstance(given := (values or {}).get("workdir"), str) else ""


def _in(project: Path, full: str) -> list[str]:
    """Return a path as a project's rules name it: in any worktree, and behind a folder's link."""
    path = Path(full)
    spellings = dict.fromkeys((path, Path(posixpath.realpath(path.parent), path.name)))
    places = map(in_main_checkout, spellings)
    return [str(each.relative_to(project)) for each in places if each.is_relative_to(project)]


def _covers(paths: tuple[str, ...], path: str) -> bool:
    """Whether one of the paths is this one or a folder above it, absolute or relative."""
    return any(
        f"/{each.lstrip('/')}/" in f"/{path}/" or each.endswith(f"/{path}") for each in paths
    )
