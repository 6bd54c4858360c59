"""Keeps the view of the cluster, and one ServiceActor for each Service in it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from robotlb.actors.base import Actor, Post, Turn
from robotlb.actors.messages import BecameLeader, FromWatch, ResendInputs
from robotlb.actors.timer import Schedule
from robotlb.core.cluster import Service
from robotlb.core.election import Election
from robotlb.core.messages import GatewayRestarted, Observed
from robotlb.core.view import ClusterView

# Nodes often change in bursts, and each burst should cost one run a Service.
NODE_DEBOUNCE = 0.1


class ServicePosts(Protocol):
    by_uid: dict[str, Post]

    def open(self, service: Service) -> Post: ...
    def close(self, uid: str) -> None: ...


class Router(Actor):
    def __init__(
        self,
        post: Post,
        view: ClusterView,
        services: ServicePosts,
        election: Election,
        schedule: Schedule,
        relist: Callable[[], None],
    ) -> None:
        super().__init__(post)
        self._view = view
        self._services = services
        self._election = election
        self._schedule = schedule
        self._relist = relist
        self._settle_is_scheduled = False

    def details(self) -> dict[str, Any]:
        return {"services": len(self._view.services), "synced": self._view.synced}

    def on_start(self) -> None:
        if self.post.starts > 1:
            # Whatever was in the dead Router's mailbox is lost.
            self._relist()
            self.tell(GatewayRestarted())
        self.rest()

    def on_receive(self, message: Any) -> None:
        self.publish("routing")
        view = self._view
        match message:
            case FromWatch(epoch, update):
                was_synced = view.synced
                changed = view.apply(epoch, update)
                if view.synced and not was_synced:
                    view.settle_nodes()
                    changed = list(view.services)
                self._route(changed)
            case Turn():
                self._settle_is_scheduled = False
                self._route(view.settle_nodes())
            case BecameLeader():
                self._route(view.services)
            case ResendInputs(uid):
                self._route([uid])
            case GatewayRestarted():
                for post in self._services.by_uid.values():
                    post.tell(message)
        if view.nodes_changed and not self._settle_is_scheduled:
            self._settle_is_scheduled = True
            self._schedule.set(self.post, time.monotonic() + NODE_DEBOUNCE, self, Turn())
        self.rest()

    def _route(self, uids: Iterable[str]) -> None:
        if not (self._election.has_led and self._view.synced):
            return
        for uid in uids:
            if service := self._view.services.get(uid):
                post = self._services.by_uid.get(uid) or self._services.open(service)
                post.tell(Observed(self._view.inputs(uid)))
            else:
                self._services.close(uid)
