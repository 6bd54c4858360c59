"""The ServiceActors' posts, by UID. They outlive the Router, which opens and closes them."""

from __future__ import annotations

from robotlb.actors.base import Post
from robotlb.actors.service import ServiceActor, Surroundings
from robotlb.core.cluster import Service
from robotlb.runtime.supervisor import Supervisor


class ServicePosts:
    def __init__(self, supervisor: Supervisor, around: Surroundings) -> None:
        self.by_uid: dict[str, Post] = {}
        self._supervisor = supervisor
        self._around = around

    def open(self, service: Service) -> Post:
        uid, key = service.uid, service.key
        post = Post("ServiceActor", lambda post: ServiceActor.start(post, uid, key, self._around))
        self._supervisor.add(post)
        self.by_uid[uid] = post
        return post

    def close(self, uid: str) -> None:
        if post := self.by_uid.pop(uid, None):
            self._supervisor.remove(post)
