"""Decides the gateway's next request. Its caller sends it, and hands back the response."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from robotlb.core import queries as q
from robotlb.core.changes import (
    AddListener,
    AddTarget,
    Attach,
    Change,
    ChangeType,
    Create,
    UpdateListener,
)
from robotlb.core.failures import Failure, Trouble
from robotlb.core.gateway.actions import ActionWaits
from robotlb.core.gateway.budget import Budget
from robotlb.core.gateway.calls import Accepted, Call, Response
from robotlb.core.gateway.catalogs import CatalogDesk
from robotlb.core.gateway.desks import Desk, Job, NameDesk, NamesakeDesk
from robotlb.core.gateway.inventory import Inventory
from robotlb.core.gateway.refusals import Refusals
from robotlb.core.gateway.tickets import Answer, Lane, Ticket, Urgency
from robotlb.core.queries import Resource

WITHDRAWN = Failure(Trouble.WITHDRAWN, "a newer desired state has come")

# A refusal of one of these changes may mean that a cached ID or limit is out of date.
_BUILT_ON: dict[type, tuple[Resource, ...]] = {
    Create: (Resource.TYPES, Resource.NETWORKS, Resource.CERTIFICATES),
    ChangeType: (Resource.TYPES,),
    Attach: (Resource.NETWORKS,),
    AddListener: (Resource.CERTIFICATES,),
    UpdateListener: (Resource.CERTIFICATES,),
}
_STALE_CATALOG_CODES = ("not_found", "invalid_input", "invalid_load_balancer_type")


class Dispatcher:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._inventory = Inventory()
        self._catalogs = {resource: CatalogDesk(resource) for resource in Resource}
        self._desk_by_query: dict[type, Desk] = {
            q.Owned: self._inventory.live,
            q.Namesakes: NamesakeDesk(),
            q.Named: NameDesk(),
            q.Inventoried: self._inventory,
        }
        self._desks = [*self._catalogs.values(), *self._desk_by_query.values()]
        self._writes = Lane()
        self._actions = ActionWaits(self._change_ended)
        self._refusals = Refusals()
        self._underway: dict[str, int] = {}
        self._job: Job | None = None
        self._answers: list[Answer] = []

    @property
    def queued(self) -> int:
        return len(self._writes) + sum(len(desk.lane) for desk in self._desks)

    @property
    def running_actions(self) -> int:
        return len(self._actions)

    def take_answers(self) -> list[Answer]:
        answers, self._answers = self._answers, []
        return answers

    def submit(self, ticket: Ticket, now: float) -> None:
        """Replaces the Service's earlier ticket, if one is left."""
        self._unqueue(ticket.uid)
        self._actions.abandon(ticket.uid)
        ticket.at = now
        if ticket.urgency is Urgency.BACKGROUND and self._underway.get(ticket.uid) == ticket.run:
            ticket.urgency = Urgency.UNDERWAY
        request = ticket.request
        if isinstance(request, q.Experience):
            servers = self._catalogs[Resource.SERVERS].items
            self._answer(ticket, q.Learned(self._refusals.on(request.network_id, now), servers))
        elif isinstance(request, Change):
            if not self._refuse_from_memory(ticket, now) and not self._actions.hold(ticket, now):
                self._writes.add(ticket)
        else:
            desk = self._desk_for(request)
            if (known := desk.known_answer(ticket)) is not None:
                self._answer(ticket, known)
            else:
                desk.lane.add(ticket)

    def withdraw(self, uid: str) -> None:
        """Too late for a request that was sent: that one is answered as usual."""
        if ticket := self._unqueue(uid):
            self._answer(ticket, WITHDRAWN)

    def forget(self, uid: str) -> None:
        self._unqueue(uid)
        self._actions.forget(uid)
        self._inventory.spoil(uid)
        self._underway.pop(uid, None)

    def next_call(self, now: float) -> Call | None:
        """One at a time: `complete` must follow before anything else is done here."""
        if now < self.budget.paused_until:
            return None
        background = now >= self.budget.background_from
        # A refusal may have been learned while these waited.
        while (write := self._writes.first(background)) and self._refuse_from_memory(write, now):
            self._writes.remove(write.uid)
        ready = (start for due, start in self._options(background) if due <= now)
        start = next(ready, None)
        self._job = start(now) if start else None
        return self._job.call if self._job else None

    def complete(self, response: Response, now: float) -> None:
        assert self._job is not None
        job, self._job = self._job, None
        self.budget.observe(response, now)
        for ticket, value in job.finish(response.result, now):
            self._underway[ticket.uid] = ticket.run
            self._answer(ticket, value)

    def wake_at(self, now: float) -> float | None:
        """When `next_call` may next have something, if no new ticket comes."""
        background = now >= self.budget.background_from
        times = [due for due, _ in self._options(background)]
        if not background and self.queued:
            times.append(self.budget.background_from)
        return max(min(times), self.budget.paused_until) if times else None

    def _options(self, background: bool) -> list[tuple[float, Callable[[float], Job]]]:
        """Everything that waits, with the time at which it may go, in order of precedence."""
        write = self._writes.first(background)
        busy = write is not None and write.urgency is not Urgency.BACKGROUND
        options = [
            (self._actions.due(busy), self._actions.start),
            *((desk.due(background, busy), desk.start) for desk in self._desks),
            (write.at if write else None, self._start_write),
        ]
        return [(due, start) for due, start in options if due is not None]

    def _start_write(self, now: float) -> Job:
        (ticket,) = self._writes.take(1)
        assert isinstance(ticket.request, Change)

        def finish(result: Accepted | Failure, ended: float) -> list[Answer]:
            if isinstance(result, Accepted) and result.action and result.action.running:
                self._inventory.spoil(ticket.uid)
                self._actions.watch(ticket, result, ended)
                return []
            if isinstance(result, Failure):
                failure: Failure | None = result
            else:
                failure = result.action.failure if result.action else None
            self._change_ended(ticket, failure, ended)
            return [(ticket, failure or result)]

        return Job(ticket.request, finish)

    def _change_ended(self, ticket: Ticket, failure: Failure | None, now: float) -> None:
        change = ticket.request
        if isinstance(change, AddTarget):
            self._refusals.learn(change, failure, now)
            if failure and failure.condemns(change.target):
                if failure.code == "not_found":
                    self._catalogs[Resource.SERVERS].spoil()
                return
        self._inventory.spoil(ticket.uid)
        if failure and failure.code in _STALE_CATALOG_CODES:
            for resource in _BUILT_ON.get(type(change), ()):
                self._catalogs[resource].spoil()

    def _refuse_from_memory(self, ticket: Ticket, now: float) -> bool:
        change = ticket.request
        refusal = self._refusals.standing(change, now) if isinstance(change, AddTarget) else None
        if refusal:
            self._answer(ticket, refusal)
        return refusal is not None

    def _desk_for(self, query: q.Query) -> Desk:
        if isinstance(query, q.Catalog):
            return self._catalogs[query.resource]
        return self._desk_by_query[type(query)]

    def _unqueue(self, uid: str) -> Ticket | None:
        for lane in (self._writes, *(desk.lane for desk in self._desks)):
            if lane and (ticket := lane.remove(uid)):
                return ticket
        return None

    def _answer(self, ticket: Ticket, value: object) -> None:
        if isinstance(value, Failure):
            budget = self.budget
            value = replace(value, budget_is_ample=budget.is_ample, pause_until=budget.paused_until)
        self._answers.append((ticket, value))
