"""Requests waiting at the gateway. A Service has at most one, so first come is also fair."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain, islice
from typing import Any

from robotlb.core.changes import Change
from robotlb.core.queries import Query

# How long a read waits for company: until none has come for a moment, but not for ever.
QUIET = 0.05
LONGEST_GATHER = 0.5
# How long reads and polls let queued writes go first. They gather meanwhile.
PATIENCE = 2.0
BACKGROUND_PATIENCE = 30.0


class Urgency(IntEnum):
    URGENT = 0
    # Background work that has begun. Stopping it at the reserve would waste what it spent.
    UNDERWAY = 1
    BACKGROUND = 2


@dataclass(slots=True, eq=False)
class Ticket:
    uid: str
    run: int
    request: Query | Change
    urgency: Urgency
    sender: Any = None
    at: float = 0.0


Answer = tuple[Ticket, object]


class Lane:
    """Tickets of one kind, the most urgent first."""

    def __init__(self) -> None:
        self._by_urgency: tuple[dict[str, Ticket], ...] = tuple({} for _ in Urgency)
        self._last_arrival = 0.0

    def __len__(self) -> int:
        return sum(map(len, self._by_urgency))

    def __iter__(self) -> Iterator[Ticket]:
        return chain.from_iterable(tickets.values() for tickets in self._by_urgency)

    def add(self, ticket: Ticket) -> None:
        self._by_urgency[ticket.urgency][ticket.uid] = ticket
        self._last_arrival = ticket.at

    def remove(self, uid: str) -> Ticket | None:
        for tickets in self._by_urgency:
            if uid in tickets:
                return tickets.pop(uid)
        return None

    def first(self, background: bool) -> Ticket | None:
        ticket = next(iter(self), None)
        held = ticket and ticket.urgency is Urgency.BACKGROUND and not background
        return None if held else ticket

    def take(self, count: int) -> list[Ticket]:
        taken = list(islice(self, count))
        for ticket in taken:
            self.remove(ticket.uid)
        return taken

    def due(self, first: Ticket, batch: int, behind_writes: bool) -> float:
        """When a shared read for this lane should go."""
        background = first.urgency is Urgency.BACKGROUND
        if len(self) >= batch and not background:
            return first.at
        if behind_writes:
            return first.at + (BACKGROUND_PATIENCE if background else PATIENCE)
        return min(self._last_arrival + QUIET, first.at + LONGEST_GATHER)
