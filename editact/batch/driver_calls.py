"""Letting jobs on a Ray cluster call objects that stay with the driver, such as a search cache."""

import asyncio
import concurrent.futures
import functools
import itertools
from typing import Any

from editact.core.concurrency import in_background
from editact.core.usage import Usage, charge, metered

MAX_OPEN_CALLS = 10_000

# An object's number, the name of its method, and the arguments.
_Call = tuple[int, str, tuple[Any, ...]]
# What the method returned or raised, and what its models used.
_Answer = tuple[Any, Exception | None, dict[str, Usage]]


class _Mailbox:
    """A Ray actor. Nodes cannot connect to the driver, so the driver fetches their calls."""

    def __init__(self) -> None:
        self._calls = asyncio.Queue[tuple[int, _Call]]()
        self._waiting: dict[int, asyncio.Future[_Answer]] = {}
        self._numbers = itertools.count()

    async def ask(self, call: _Call) -> _Answer:
        answer = self._waiting[number := next(self._numbers)] = asyncio.Future[_Answer]()
        self._calls.put_nowait((number, call))
        return await answer

    async def take(self) -> tuple[int, _Call]:
        return await self._calls.get()

    async def answer(self, number: int, answer: _Answer) -> None:
        self._waiting.pop(number).set_result(answer)


class _Proxy:
    """Stands for an object on the driver. Each of its methods is async."""

    def __init__(self, mailbox: Any, target: Any) -> None:
        self._mailbox, self._number = mailbox, id(target)
        self._text, self._is_true = repr(target), bool(target)

    def __bool__(self) -> bool:
        return self._is_true

    def __repr__(self) -> str:
        return self._text  # A task's digest holds its corpus's.

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_"):
            raise AttributeError(method)
        return functools.partial(self._call, method)

    async def _call(self, method: str, *arguments: Any) -> Any:
        value, error, usage = await self._mailbox.ask.remote((self._number, method, arguments))
        for role, used in usage.items():
            charge(role, used)
        if error:
            raise error
        return value


class DriverCalls:
    """Serves the calls of its proxies until it is closed."""

    def __init__(self, ray: Any) -> None:
        here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
            ray.get_runtime_context().get_node_id(), soft=True
        )
        options = {"num_cpus": 0, "max_concurrency": MAX_OPEN_CALLS, "scheduling_strategy": here}
        self._mailbox = ray.remote(**options)(_Mailbox).remote()
        self._objects: dict[int, Any] = {}
        self._serving: concurrent.futures.Future[None] = in_background(self._serve())

    def proxy_for(self, target: Any) -> Any:
        self._objects[id(target)] = target
        return _Proxy(self._mailbox, target)

    def close(self) -> None:
        self._serving.cancel()

    async def _serve(self) -> None:
        async with asyncio.TaskGroup() as running:
            while True:
                running.create_task(self._run(*await self._mailbox.take.remote()))

    async def _run(self, number: int, call: _Call) -> None:
        target, method, arguments = call
        value, failure = None, None
        with metered() as usage:
            try:
                value = await getattr(self._objects[target], method)(*arguments)
            except Exception as error:
                failure = error
        await self._mailbox.answer.remote(number, (value, failure, dict(usage)))
