"""A cached list of one kind of resource, such as types or networks."""

from __future__ import annotations

from typing import Any

from robotlb.core.failures import Failure
from robotlb.core.gateway.calls import ListPage, Page
from robotlb.core.gateway.desks import Desk, Job
from robotlb.core.gateway.listing import Listing
from robotlb.core.gateway.tickets import Answer, Ticket
from robotlb.core.queries import Catalog, Resource

MAX_REMEMBERED_KEYS = 10_000


class CatalogDesk(Desk):
    def __init__(self, resource: Resource) -> None:
        super().__init__()
        self.items: tuple[Any, ...] = ()
        self._resource = resource
        self._read_at: float | None = None
        self._read_about: set[str] = set()
        self._listing: Listing | None = None

    def spoil(self) -> None:
        self._read_at = None

    def known_answer(self, ticket: Ticket) -> object | None:
        asked = _asked(ticket)
        fresh = self._read_at is not None and self._read_at >= asked.since
        return self.items if fresh and asked.about <= self._read_about else None

    def due(self, background: bool, behind_writes: bool) -> float | None:
        if not self.lane:
            self._listing = None
        return super().due(background or self._listing is not None, behind_writes)

    def start(self, now: float) -> Job:
        self._listing = self._listing or Listing(ListPage(self._resource), now)
        return Job(self._listing.call, self._take_page)

    def _take_page(self, result: Page | Failure, now: float) -> list[Answer]:
        listing = self._listing
        assert listing is not None
        items = result if isinstance(result, Failure) else listing.take(result)
        if items is None:
            return []
        self._listing = None
        if isinstance(items, Failure):
            return [(ticket, items) for ticket in self.lane.take(len(self.lane))]
        self.items, self._read_at = items, listing.started
        if len(self._read_about) > MAX_REMEMBERED_KEYS:
            self._read_about.clear()
        for ticket in self.lane:
            if ticket.at <= listing.started:
                self._read_about |= _asked(ticket).about
        served = [ticket for ticket in self.lane if self.known_answer(ticket) is not None]
        for ticket in served:
            self.lane.remove(ticket.uid)
        return [(ticket, items) for ticket in served]


def _asked(ticket: Ticket) -> Catalog:
    assert isinstance(ticket.request, Catalog)
    return ticket.request
