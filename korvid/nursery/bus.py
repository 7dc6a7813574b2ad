"""The one channel that carries commands from keys, the agent, plugins and a host to their handlers, in order."""

import contextlib
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Generic, TypeVar

import attrs
import trio

from korvid.nursery.commands import CommandError, CommandTable, Origin, Spec
from korvid.nursery.supervise import Supervisor

C = TypeVar("C")


@attrs.frozen
class Command:
    name: str
    arguments: Mapping[str, Any] = attrs.Factory(dict)
    origin: Origin = Origin.HOST
    pane: int | None = None  # the focused one, unless given


class Delivery:
    """A command on its way."""

    def __init__(self, command: Command, on_error: Callable[[Exception], object] | None) -> None:
        self.command = command
        self.started = trio.Event()
        self.error: Exception | None = None
        self._on_error = on_error
        self._done = trio.Event()
        self._value: Any = None

    def finish(self, value: Any = None, error: Exception | None = None) -> None:
        self._value, self.error = value, error
        self._done.set()
        if error and self._on_error:
            self._on_error(error)

    async def result(self) -> Any:
        await self._done.wait()
        if self.error:
            raise self.error
        return self._value


class Bus(Generic[C]):
    """`bind` fixes a command's pane and targets as it is issued; the handler gets the result as its first argument."""

    def __init__(self, table: CommandTable, bind: Callable[[Spec, Command], C], after: Callable[[], None]) -> None:
        self.table = table
        self._bind, self._after = bind, after
        self._send, self._receive = trio.open_memory_channel[tuple[Delivery, Callable[[], Any]]](math.inf)
        self._slow_handlers = Supervisor()
        self._listeners: list[Callable[[Delivery], object]] = []

    def issue(self, command: Command, on_error: Callable[[Exception], object] | None = None) -> Delivery:
        """Put a command on the bus without waiting for it."""
        delivery = Delivery(command, on_error)
        try:
            spec = self.table[command.name]
            if command.origin not in spec.origins:
                raise CommandError(f"{spec.name} cannot be sent by the {command.origin}")
            spec.check(command.arguments)
            self._send.send_nowait((delivery, partial(spec.handler, self._bind(spec, command), **command.arguments)))
        except Exception as error:
            delivery.started.set()
            self._finish(delivery, error=error)
        return delivery

    async def call(self, command: Command) -> Any:
        """Run a command and return its result, or raise its error."""
        return await self.issue(command).result()

    @contextlib.contextmanager
    def listening(self, listener: Callable[[Delivery], object]) -> Iterator[None]:
        """Have a function called with each command as it ends."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._slow_handlers.run)
            async for delivery, handler in self._receive:
                try:
                    if inspect.iscoroutinefunction(handler):
                        failed = partial(self._finish, delivery, None)
                        self._slow_handlers.start(partial(self._await, delivery, handler), failed)
                    else:
                        self._finish(delivery, handler())
                except Exception as error:
                    self._finish(delivery, error=error)
                delivery.started.set()

    async def _await(self, delivery: Delivery, handler: Callable[[], Any]) -> None:
        self._finish(delivery, await handler())

    def _finish(self, delivery: Delivery, value: Any = None, error: Exception | None = None) -> None:
        delivery.finish(value, error)
        for listener in self._listeners:
            listener(delivery)
        self._after()
