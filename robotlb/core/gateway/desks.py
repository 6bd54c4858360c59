"""A desk serves one kind of read. It lets the runs that wait together share a request."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from robotlb.core.balancer import Balancer
from robotlb.core.failures import Failure, Trouble
from robotlb.core.gateway.calls import BATCH_SIZE, PAGE_SIZE, Call, ListPage, Page
from robotlb.core.gateway.listing import Listing
from robotlb.core.gateway.tickets import Answer, Lane, Ticket
from robotlb.core.ownership import NAMESPACE_LABEL, SERVICE_LABEL, UID_LABEL, owner_uid, service_key
from robotlb.core.queries import Named, Namesakes, Resource


@dataclass(frozen=True, slots=True)
class Job:
    """A request, and what to do with its result or Failure."""

    call: Call
    finish: Callable[[Any, float], list[Answer]]


class Desk(ABC):
    batch = BATCH_SIZE

    def __init__(self) -> None:
        self.lane = Lane()

    def known_answer(self, ticket: Ticket) -> object | None:
        return None

    def due(self, background: bool, behind_writes: bool) -> float | None:
        first = self.lane.first(background)
        return self.lane.due(first, self.batch, behind_writes) if first else None

    @abstractmethod
    def start(self, now: float) -> Job: ...


class PagedDesk(Desk):
    """Reads a whole list, and answers everyone who waits from that."""

    def __init__(self) -> None:
        super().__init__()
        self._listing: Listing | None = None

    @abstractmethod
    def listed(self, items: tuple[Any, ...], listing: Listing) -> None: ...

    def answer_after(self, ticket: Ticket, listing: Listing) -> object | None:
        """None for a ticket that needs a newer list."""
        return self.known_answer(ticket)

    def due(self, background: bool, behind_writes: bool) -> float | None:
        if not self.lane:
            self._listing = None
        # A list that has begun is finished even below the reserve.
        return super().due(background or self._listing is not None, behind_writes)

    def read_next_page(self, listing: Listing) -> Job:
        self._listing = listing

        def finish(result: Page | Failure, _: float) -> list[Answer]:
            items = result if isinstance(result, Failure) else listing.take(result)
            if items is None:
                return []
            self._listing = None
            if isinstance(items, Failure):
                return [(ticket, items) for ticket in self.lane.take(len(self.lane))]
            self.listed(items, listing)
            offers = ((ticket, self.answer_after(ticket, listing)) for ticket in self.lane)
            answers: list[Answer] = [offer for offer in offers if offer[1] is not None]
            for ticket, _value in answers:
                self.lane.remove(ticket.uid)
            return answers

        return Job(listing.call, finish)


class LiveDesk(Desk):
    """Answers only from a single page, asked for after the ticket arrived."""

    def __init__(self) -> None:
        super().__init__()
        self._size = self.batch

    @abstractmethod
    def query(self, tickets: list[Ticket]) -> ListPage: ...

    @abstractmethod
    def answer(self, ticket: Ticket, found: tuple[Balancer, ...], sent: float) -> object: ...

    def start(self, now: float) -> Job:
        return self.serve(self.lane, now)

    def serve(self, lane: Lane, now: float) -> Job:
        tickets = lane.take(self._size)

        def finish(result: Page | Failure, _: float) -> list[Answer]:
            self._size = self.batch
            if isinstance(result, Page) and result.next_page is not None:
                if len(tickets) > 1:
                    self._size = len(tickets) // 2
                    for ticket in tickets:
                        lane.add(ticket)
                    return []
                result = Failure(Trouble.LOST, f"over {PAGE_SIZE} balancers carry the same labels")
            if isinstance(result, Failure):
                return [(ticket, result) for ticket in tickets]
            return [(ticket, self.answer(ticket, result.items, now)) for ticket in tickets]

        return Job(self.query(tickets), finish)


def _one_of(label: str, values: list[str]) -> str:
    distinct = list(dict.fromkeys(values))
    return f"{label}={distinct[0]}" if len(distinct) == 1 else f"{label} in ({','.join(distinct)})"


class OwnedDesk(LiveDesk):
    def __init__(self, remember: Callable[[str, tuple[Balancer, ...], float], None]) -> None:
        super().__init__()
        self._remember = remember

    def query(self, tickets: list[Ticket]) -> ListPage:
        return ListPage(Resource.BALANCERS, _one_of(UID_LABEL, [t.uid for t in tickets]))

    def answer(self, ticket: Ticket, found: tuple[Balancer, ...], sent: float) -> object:
        owned = tuple(balancer for balancer in found if owner_uid(balancer) == ticket.uid)
        self._remember(ticket.uid, owned, sent)
        return owned


class NamesakeDesk(LiveDesk):
    def query(self, tickets: list[Ticket]) -> ListPage:
        asked = [t.request for t in tickets if isinstance(t.request, Namesakes)]
        namespaces = _one_of(NAMESPACE_LABEL, [request.namespace for request in asked])
        names = _one_of(SERVICE_LABEL, [request.name for request in asked])
        return ListPage(Resource.BALANCERS, f"{namespaces},{names}")

    def answer(self, ticket: Ticket, found: tuple[Balancer, ...], sent: float) -> object:
        assert isinstance(ticket.request, Namesakes)
        key = f"{ticket.request.namespace}/{ticket.request.name}"
        return tuple(balancer for balancer in found if service_key(balancer) == key)


class NameDesk(LiveDesk):
    batch = 1

    def query(self, tickets: list[Ticket]) -> ListPage:
        assert isinstance(tickets[0].request, Named)
        return ListPage(Resource.BALANCERS, name=tickets[0].request.name)

    def answer(self, ticket: Ticket, found: tuple[Balancer, ...], sent: float) -> object:
        return tuple(balancer for balancer in found if Named(balancer.name) == ticket.request)
