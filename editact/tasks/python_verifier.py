"""A user's Python function as a task's verifier. It runs on this machine, outside the sandbox."""

import asyncio
import copy
import functools
import inspect
import reprlib
import shlex
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, SupportsFloat

from pydantic import TypeAdapter, ValidationError

from editact.config import plugins
from editact.config.fingerprints import source_digest
from editact.core.concurrency import call, in_background, in_thread
from editact.core.errors import InputError, SandboxError, TaskError, describe, failing_as
from editact.core.jsonio import Json
from editact.core.protocols import Sandbox
from editact.io.files import exists
from editact.tasks.task import Grade
from editact.tasks.task_sandbox import SCRIPT_TIMEOUT_SEC, SHOWN_CHARACTERS, TaskSandbox

_source_digest = functools.cache(source_digest)  # Many tasks share one function.


@dataclass(frozen=True)
class PythonVerifier:
    """Calls `function(answer, sandbox, **options)`. Reading a suite imports nothing; `loaded` does.

    Attributes:
        suite: The file that names it. The code is looked for beside that first.
        keywords: The options as their type hints convert them. A set's repr would vary.
        source: A hash of its module, and of the user's modules which that imports.
    """

    name: str
    options: Json
    module: str = field(repr=False)
    suite: Path = field(repr=False)
    keywords: Json = field(default_factory=dict, repr=False)
    source: str | None = None
    function: Callable[..., Any] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, given: str | Callable[..., Any], options: Json, suite: Path) -> Self:
        """Take a `module:name`, or the function itself. Raises `ValueError`."""
        if isinstance(given, str):
            module, _, name = given.strip().rpartition(":")
            if not (module and name):
                raise ValueError(f"the verifier {given!r:.80} is not of the form module:name")
            return cls(name, options, module, suite)
        # What a closure or an object holds would be in no fingerprint.
        module, name = getattr(given, "__module__", ""), getattr(given, "__name__", "")
        if getattr(sys.modules.get(module), name, None) is not given:
            raise ValueError("define the verifier at the top of a module, with its data in options")
        return cls(name, options, module, suite)

    def loaded(self, trust_code: bool) -> Self:
        """Import the function, and convert each option by its type hint. Raises `InputError`."""
        if not (trust_code or self.suite.suffix == ".py"):
            raise InputError(
                "its verifier is Python code, which runs outside the sandbox, so pass --trust-code "
                "if you trust this suite"
            )
        # As a file, it is not mistaken for a module of the same name beside another suite.
        file = self.suite.resolve().parent / f"{self.module.removesuffix('.py')}.py"
        reference = f"{file if exists(file) else self.module}:{self.name}"
        function = plugins.load(reference := plugins.beside(self.suite.parent, reference))
        failure = f"its verifier cannot be called as {self.name}(answer, sandbox, **options)"
        with failing_as(InputError, failure, Exception):
            inspect.signature(function).bind("answer", "sandbox", **self.options)
            typed = {key: _typed(function, key, value) for key, value in self.options.items()}
        return replace(self, keywords=typed, source=_source_digest(reference), function=function)

    def grade(self, task_sandbox: TaskSandbox, answer: str) -> Grade:
        """Return the grade. A crash, a hang or a bad value is a `TaskError`."""
        task_sandbox.command(f"cd {shlex.quote(task_sandbox.workspace)}")
        running = in_background(in_thread(self._call, answer, task_sandbox.sandbox))
        try:
            reward = running.result(SCRIPT_TIMEOUT_SEC)
        except TimeoutError:
            raise self._fault(f"did not return in {SCRIPT_TIMEOUT_SEC:g} seconds") from None
        return Grade(reward, f"{self.name} returned {reward:g}")

    def _call(self, answer: str, sandbox: Sandbox) -> float:
        """An async function gets its own event loop, since the sandbox's methods block."""
        assert self.function
        function = functools.partial(self.function, **copy.deepcopy(self.keywords))
        try:
            value = asyncio.run(call(function, answer, sandbox))
            reward = float(value) if isinstance(value, SupportsFloat) else None
        except SandboxError:
            raise
        except BaseException as error:  # It may well end in `sys.exit`.
            raise self._fault(f"raised {describe(error):.{SHOWN_CHARACTERS}}", error) from None
        if reward is None or not 0 <= reward <= 1:
            raise self._fault(f"returned {reprlib.repr(value)}, and not a bool or a number in 0..1")
        return reward

    def _fault(self, what: str, error: BaseException | None = None) -> TaskError:
        """Name the function, with the last line that the error passed in its module."""
        frames = traceback.walk_tb(error.__traceback__ if error else None)
        module = getattr(self.function, "__module__", "")
        lines = [line for frame, line in frames if frame.f_globals.get("__name__") == module]
        where = f", at line {lines[-1]}," if lines else ""
        return TaskError(f"its verifier {self.name}(){where} {what}")


def _typed(function: Callable[..., Any], key: str, value: Any) -> Any:
    """A YAML suite's values are texts, so that an answer of `007` stays as it is."""
    hint = inspect.get_annotations(function, eval_str=True).get(key, Any)
    try:
        return TypeAdapter(hint).validate_python(value)
    except ValidationError as error:
        raise InputError(f"options.{key}: {error.errors()[0]['msg']}") from None
