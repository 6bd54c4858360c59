"""What the operator is to do about a Service right now, and the fingerprint of that."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from hashlib import blake2b

from robotlb.core.cluster import Inputs, Service
from robotlb.core.hints import hints
from robotlb.core.policy import Policy
from robotlb.core.problems import Problem, Reason
from robotlb.core.reader import Reader
from robotlb.core.targets import Choice, choose_nodes
from robotlb.core.values import BadValueError
from robotlb.core.wishes import Wishes, is_paused, read_wishes


class Intent(Enum):
    SYNC = "sync"
    CLEAN_UP = "clean up"
    PAUSE = "pause"
    REPORT = "report"
    WAIT = "wait for inputs"
    IGNORE = "ignore"


@dataclass(frozen=True, slots=True)
class Goal:
    intent: Intent
    fingerprint: str
    reader: Reader = field(repr=False)
    problems: tuple[Problem, ...] = ()
    wishes: Wishes | None = None
    choice: Choice | None = None


def goal_of(inputs: Inputs, policy: Policy) -> Goal:
    service = inputs.service
    reader = Reader.of(service.spec, policy)

    def goal(intent: Intent, *problems: Problem) -> Goal:
        fingerprint = _fingerprint(intent, service.spec, problems, _holds_on(service))
        return Goal(intent, fingerprint, reader, problems)

    served = service.is_served(policy.require_class)
    if is_paused(reader) and (served or service.has_finalizer):
        return goal(Intent.PAUSE)
    if not service.spec.wants_balancer:
        return goal(Intent.CLEAN_UP)
    if not served:
        return goal(Intent.IGNORE, _NO_CLASS)
    try:
        wishes = read_wishes(service, reader)
    except BadValueError as error:
        return goal(
            Intent.REPORT, Problem(Reason.INVALID, str(error)), *hints(service.spec, reader)
        )
    failure = inputs.placement.error if inputs.placement else ""
    unread = (Problem(Reason.KUBERNETES_ERROR, failure),) if failure else ()
    if not inputs.complete:
        return goal(Intent.REPORT, *unread) if unread else goal(Intent.WAIT)
    choice = choose_nodes(inputs, wishes.node_rules)
    targets = ",".join(str(candidate.target) for candidate in choice.chosen) or choice.why_none()
    about_nodes = choice.warnings + unread
    fingerprint = _fingerprint(Intent.SYNC, service.spec, about_nodes, targets)
    return Goal(Intent.SYNC, fingerprint, reader, wishes.warnings + about_nodes, wishes, choice)


_NO_CLASS = Problem(
    Reason.IGNORED,
    "robotlb runs with --require-class and this Service has no loadBalancerClass, so its balancer "
    "is no longer updated. It is still cleaned up when the Service is deleted",
)


def _holds_on(service: Service) -> bool:
    """A finalizer that lands late on a Service that is going away must still be seen."""
    return service.has_finalizer and not service.spec.wants_balancer


def _fingerprint(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=8).hexdigest()
