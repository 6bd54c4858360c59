"""The balancers as last read, by the UID that they carry."""

from __future__ import annotations

from collections import deque
from math import ceil

from robotlb.core.balancer import Balancer
from robotlb.core.failures import Failure
from robotlb.core.gateway.calls import BATCH_SIZE, PAGE_SIZE, ListPage, Page
from robotlb.core.gateway.desks import Desk, Job, OwnedDesk
from robotlb.core.gateway.listing import Listing
from robotlb.core.gateway.tickets import Answer, Ticket
from robotlb.core.ownership import UID_LABEL, owner_uid
from robotlb.core.queries import Inventoried, Resource

# Queries by UID within this time count towards the price of listing everything.
RENT_WINDOW = 15.0


class Inventory(Desk):
    def __init__(self) -> None:
        super().__init__()
        self.live = OwnedDesk(self._remember)
        self._entries: dict[str, tuple[tuple[Balancer, ...], float]] = {}
        self._listing: Listing | None = None
        # UIDs that were written or read since the listing began, which it must not overwrite.
        self._overtaken: set[str] = set()
        self._pages = 1
        self._recent_queries: deque[float] = deque()

    def spoil(self, uid: str) -> None:
        """After a write, no earlier read may answer."""
        self._entries.pop(uid, None)
        if self._listing:
            self._overtaken.add(uid)

    def _remember(self, uid: str, balancers: tuple[Balancer, ...], sent: float) -> None:
        self.spoil(uid)
        if balancers:
            self._entries[uid] = balancers, sent

    def known_answer(self, ticket: Ticket) -> object | None:
        entry = self._entries.get(ticket.uid)
        return entry[0] if entry and entry[1] >= _since(ticket) else None

    def due(self, background: bool, behind_writes: bool) -> float | None:
        if self._listing and not self.lane:
            self._listing = None
        return super().due(background or self._listing is not None, behind_writes)

    def start(self, now: float) -> Job:
        if self._listing is None:
            if self._asking_by_uid_is_cheaper(now):
                self._recent_queries.append(now)
                return self.live.serve(self.lane, now)
            self._listing = Listing(ListPage(Resource.BALANCERS, UID_LABEL), now, exact=False)
            self._overtaken = set()
        return Job(self._listing.call, self._take_page)

    def _asking_by_uid_is_cheaper(self, now: float) -> bool:
        while self._recent_queries and self._recent_queries[0] <= now - RENT_WINDOW:
            self._recent_queries.popleft()
        pages = max(self._pages, ceil(len(self._entries) / PAGE_SIZE))
        return len(self._recent_queries) + ceil(len(self.lane) / BATCH_SIZE) < pages

    def _take_page(self, result: Page | Failure, now: float) -> list[Answer]:
        listing = self._listing
        assert listing is not None
        items = result if isinstance(result, Failure) else listing.take(result)
        if items is None:
            return []
        self._listing = None
        if isinstance(items, Failure):
            return [(ticket, items) for ticket in self.lane.take(len(self.lane))]
        self._pages = listing.call.page
        self._recent_queries.clear()
        self._replace_entries(items, listing.started)
        served = [
            ticket
            for ticket in self.lane
            if self.known_answer(ticket)
            or (ticket.uid not in self._overtaken and listing.started >= _since(ticket))
        ]
        for ticket in served:
            self.lane.remove(ticket.uid)
        return [(ticket, self.known_answer(ticket) or ()) for ticket in served]

    def _replace_entries(self, balancers: tuple[Balancer, ...], started: float) -> None:
        # By ID, since an insertion between two pages can show a balancer twice.
        by_uid: dict[str, dict[int, Balancer]] = {}
        for balancer in balancers:
            if (uid := owner_uid(balancer)) and uid not in self._overtaken:
                by_uid.setdefault(uid, {})[balancer.id] = balancer
        newer = {uid: self._entries[uid] for uid in self._overtaken if uid in self._entries}
        self._entries = {uid: (tuple(found.values()), started) for uid, found in by_uid.items()}
        self._entries.update(newer)


def _since(ticket: Ticket) -> float:
    assert isinstance(ticket.request, Inventoried)
    return ticket.request.since
