"""One Service's actor. It carries out what the state machine asks, and feeds back the replies."""

from __future__ import annotations

import time
from collections import deque
from dataclasses import dataclass
from typing import Any

from loguru import logger

from robotlb.actors.base import Actor, Moment, Post
from robotlb.actors.messages import ForgetService, ResendInputs, WithdrawRequest
from robotlb.actors.timer import Schedule
from robotlb.core import messages as m
from robotlb.core.gateway.tickets import Ticket
from robotlb.core.machine import ServiceMachine
from robotlb.core.pacing import ResyncClock
from robotlb.core.policy import Policy
from robotlb.core.run.steps import Read, Wait
from robotlb.kube.api import KubeError
from robotlb.kube.services import ServiceWriter
from robotlb.telemetry import Metrics


@dataclass(frozen=True)
class Surroundings:
    """What all ServiceActors share."""

    policy: Policy
    resync: ResyncClock
    writer: ServiceWriter
    metrics: Metrics
    schedule: Schedule
    gateway: Post
    router: Post


class ServiceActor(Actor):
    def __init__(self, post: Post, uid: str, key: str, around: Surroundings) -> None:
        super().__init__(post)
        self._uid = uid
        self._key = key
        self._around = around
        self._machine = ServiceMachine(around.policy, around.resync)

    def details(self) -> dict[str, Any]:
        report, pacing = self._machine.report, self._machine.pacing
        return {
            "service": self._key,
            "uid": self._uid,
            "fingerprint": report.fingerprint,
            "backoff": pacing.backoff.current,
            "provisioning_deadline": Moment.of(pacing.provisioning_deadline),
            "next_run": None if self._machine.step else Moment.of(pacing.due),
            "last_outcome": report.last_outcome,
            "last_error": report.last_error,
            "ready": report.ready,
            "has_address": report.has_address,
            "paused": report.paused,
            "desired_targets": report.desired_targets,
            "attached_targets": report.attached_targets,
            "healthy_targets": report.healthy_targets,
        }

    def on_start(self) -> None:
        if self.post.starts > 1:
            self._around.gateway.tell(WithdrawRequest(self._uid))
            self._around.router.tell(ResendInputs(self._uid))
        self.rest()

    def on_stop(self) -> None:
        self._around.schedule.cancel(self._uid)
        self._around.gateway.tell(ForgetService(self._uid))

    def on_receive(self, message: m.Event) -> None:
        self.publish("deciding")
        effects = deque(self._machine.handle(message, time.monotonic()))
        while effects:
            if reply := self._perform(effects.popleft()):
                effects += self._machine.handle(reply, time.monotonic())
        self.rest(_waiting_for(self._machine.step))

    def _perform(self, effect: m.Effect) -> m.Event | None:
        around = self._around
        match effect:
            case m.AskGateway(run, request, urgency):
                around.gateway.tell(Ticket(self._uid, run, request, urgency, sender=self))
            case m.Withdraw():
                around.gateway.tell(WithdrawRequest(self._uid))
            case m.SetTimer(at, number):
                around.schedule.set(self._uid, at, self, m.TimerFired(number))
            case m.AskKubernetes(run, step, service):
                self.publish(f"calling Kubernetes: {type(step).__name__}")
                return m.Replied(run, around.writer.perform(step, service))
            case m.LogChange(text):
                logger.bind(service=self._key).info("Done: {}", text)
            case m.Notify():
                return self._notify(effect)
            case m.RunEnded(outcome, seconds, failed):
                around.metrics.run_ended(outcome, seconds, failed)
        return None

    def _notify(self, notice: m.Notify) -> m.NoticeLost | None:
        log = logger.bind(service=self._key)
        if notice.warning:
            log.bind(reason=notice.reason).warning("{}", notice.note)
        self.publish("writing an Event")
        try:
            self._around.writer.notify(notice)
        except KubeError as error:
            # A namespace that is being deleted takes no Events, and nobody would read them.
            level = "DEBUG" if error.status == 404 or "terminated" in str(error) else "WARNING"
            log.log(level, "Could not write the Event {}: {}", notice.reason, error)
            # If it is refused for good, trying at every run would only fill the log.
            passing = error.status is None or error.status >= 429
            return m.NoticeLost(notice.reason, notice.note) if passing else None
        return None


def _waiting_for(step: object) -> str:
    if step is None:
        return "idle"
    if isinstance(step, Wait):
        return f"waiting {step.seconds:g} s before it goes on"
    what = f"read {type(step.query).__name__}" if isinstance(step, Read) else step
    return f"waiting for the gateway to {what}"
