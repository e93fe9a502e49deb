"""Errors whose message is one line for the user: the cause and, where known, the fix."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

MAX_CAUSE_CHARACTERS = 600


class EditActError(Exception):
    """The base of every error that EditAct raises on purpose."""


class InputError(EditActError, ValueError):
    """A setting, file or argument is wrong."""


class ModelError(EditActError):
    """A model could not be reached, refused the request, or gave an unusable reply."""


class ContextOverflowError(ModelError):
    """The prompt does not fit the model's context. Sending it again cannot help."""


class UnusableReplyError(ModelError):
    """The model answered, but not with what was asked for."""


class SandboxError(EditActError):
    """A sandbox could not start, or is gone."""


class ServiceError(EditActError):
    """A search service or an MCP server is down. The agent is not at fault."""


class TaskError(EditActError):
    """A task could not be set up or graded, through no fault of the agent."""


class NoGradeError(TaskError):
    """The verifier hung or gave no result. The agent's work then scores 0."""


class ReviewError(EditActError):
    """The judge or the reviser failed, and the settings say `on_error: raise`."""


class RuleError(EditActError):
    """A turn breaks a rule and cannot be replaced, or cannot be tested against the rules."""


def describe(error: BaseException) -> str:
    """Return an error on one line, with its type unless it is an `EditActError`."""
    text = " ".join(str(error).split())
    if isinstance(error, EditActError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


@contextmanager
def failing_as(kind: type[Exception], failure: object, *caught: type[Exception]) -> Iterator[None]:
    """Turn these errors, or else an `OSError`, into one of this kind that starts with `failure`."""
    try:
        yield
    except caught as error:
        raise kind(f"{failure}: {describe(error):.{MAX_CAUSE_CHARACTERS}}") from None
    except OSError as error:
        if caught:
            raise
        raise kind(f"{failure}: {error.strerror or error}") from None


def known(what: str, given: str, names: Collection[str]) -> str:
    """Return a name that is among these, or raise `InputError` with the nearest."""
    if given not in names:
        raise InputError(f"unknown {what} {given!r:.80}; {suggest(given[:80], names)}")
    return given


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Return the end of an error message: the nearest known name, or else all of them."""
    names = sorted(known)
    nearest = difflib.get_close_matches(wrong.lower(), names, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
