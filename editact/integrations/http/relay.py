"""A streamed reply on its way to the client: passed on live, or held until it has been judged."""

import contextlib

from editact.core.errors import describe
from editact.integrations.http.exchange import MISSHAPEN, Exchange
from editact.models.chat_stream import BrokenStreamError
from editact.models.sse import Event, EventReader

COMMENT = b": waiting\n\n"


class Relay:
    """Each method returns the bytes to send now. A rejected turn is never among them."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange, self._wire = exchange, exchange.wire
        self._reader, self._assembler = EventReader(), exchange.wire.assembler()
        self._held: list[Event] = []
        self._opened = 0
        self._failure: Event | None = None
        self._observed = False

    def feed(self, chunk: bytes) -> bytes:
        """Take what the upstream sent."""
        self._take(self._reader.feed(chunk))
        if self._exchange.holds:
            return b""
        if self._assembler.done:
            self._observe()  # Now, since a client stops reading at the last event.
        return chunk

    def keepalive(self) -> bytes:
        """Show a waiting client that the stream is alive."""
        if not self._exchange.holds:
            return b""
        first = self._held[0] if self._held and self._exchange.may_open else None
        opening, sign = self._wire.keepalive(first)
        self._exchange.opened = bool(opening)
        fresh, self._opened = opening[self._opened :], len(opening)
        return _encoded([*fresh, sign]) if sign else COMMENT

    async def finish(self) -> bytes:
        """End the stream. Unless it is only observed, one that broke ends in an error event."""
        self._take(self._reader.end())
        if self._failure:
            return self._failure.encoded() if self._exchange.holds else b""
        try:
            reply = self._assembler.reply()
        except (BrokenStreamError, *MISSHAPEN) as error:
            return b"" if self._exchange.observes else self.fail(describe(error))
        if not self._exchange.holds:
            self._observe()
            return b""
        edited = await self._exchange.review(reply)
        events = self._held if edited is None else list(self._wire.events(edited))
        return _encoded(events[self._opened :])

    def fail(self, message: str) -> bytes:
        """End the stream with an error of our own."""
        # The blank line closes any event that a live stream broke off in.
        return b"\n\n" + self._wire.error_event(message).encoded()

    def _take(self, events: list[Event]) -> None:
        for event in events:
            if self._failure:
                return
            try:
                self._assembler.add(event.data)
            except BrokenStreamError as error:
                # The upstream's own error goes on as it is, since clients act on its code.
                self._failure = event if error.is_reported else self._wire.error_event(str(error))
            except MISSHAPEN:
                self._failure = self._wire.error_event("the stream held a broken event")
            else:
                self._held += [event] if self._exchange.holds else []

    def _observe(self) -> None:
        if not (self._observed or self._failure):
            self._observed = True
            with contextlib.suppress(BrokenStreamError, *MISSHAPEN):
                self._exchange.observe(self._assembler.reply())


def _encoded(events: list[Event]) -> bytes:
    return b"".join(event.encoded() for event in events)
