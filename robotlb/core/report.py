"""What metrics and the state dump say about one Service."""

from __future__ import annotations

from dataclasses import dataclass

from robotlb.core.cluster import Service
from robotlb.core.goal import Goal, Intent
from robotlb.core.run.steps import Outcome, Result, Run


@dataclass(slots=True)
class ServiceReport:
    namespace: str = ""
    name: str = ""
    ready: bool = False
    has_address: bool = False
    paused: bool = False
    desired_targets: int | None = None
    attached_targets: int | None = None
    healthy_targets: int | None = None
    # Of the last run, if that was a complete success.
    fingerprint: str | None = None
    last_outcome: str | None = None
    last_error: str | None = None

    def observe(self, service: Service, goal: Goal) -> None:
        self.namespace, self.name = service.namespace, service.name
        self.ready = service.condition is not None and service.condition.status == "True"
        self.has_address = bool(service.ingress)
        self.paused = goal.intent is Intent.PAUSE
        if goal.choice:
            self.desired_targets = len(goal.choice.chosen)

    def conclude(self, run: Run, result: Result) -> None:
        self.last_outcome = result.outcome.value
        if result.outcome is Outcome.SUCCESS:
            self.fingerprint, self.last_error = run.goal.fingerprint, None
        elif result.outcome is not Outcome.SKIPPED:
            self.fingerprint = None
            if result.condition:
                self.last_error = result.condition.message
            elif run.problems:
                self.last_error = run.problems[-1].message
        if run.balancer:
            self.attached_targets = len(run.balancer.targets)
            self.healthy_targets = run.balancer.healthy_targets
