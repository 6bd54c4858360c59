"""A cached list of one kind of resource, such as types or networks."""

from __future__ import annotations

from typing import Any

from robotlb.core.gateway.calls import ListPage
from robotlb.core.gateway.desks import Job, PagedDesk
from robotlb.core.gateway.listing import Listing
from robotlb.core.gateway.tickets import Ticket
from robotlb.core.queries import Catalog, Resource

MAX_REMEMBERED_KEYS = 10_000


class CatalogDesk(PagedDesk):
    def __init__(self, resource: Resource) -> None:
        super().__init__()
        self.items: tuple[Any, ...] = ()
        self._resource = resource
        self._read_at: float | None = None
        self._read_about: set[str] = set()

    def spoil(self) -> None:
        self._read_at = None

    def known_answer(self, ticket: Ticket) -> object | None:
        asked = _asked(ticket)
        fresh = self._read_at is not None and self._read_at >= asked.since
        return self.items if fresh and asked.about <= self._read_about else None

    def start(self, now: float) -> Job:
        return self.read_next_page(self._listing or Listing(ListPage(self._resource), now))

    def listed(self, items: tuple[Any, ...], listing: Listing) -> None:
        self.items, self._read_at = items, listing.started
        if len(self._read_about) > MAX_REMEMBERED_KEYS:
            self._read_about.clear()
        for ticket in self.lane:
            if ticket.at <= listing.started:
                self._read_about |= _asked(ticket).about


def _asked(ticket: Ticket) -> Catalog:
    assert isinstance(ticket.request, Catalog)
    return ticket.request
