"""What a run yields, what it knows, and how it ends."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeVar

from robotlb.core.balancer import Balancer, Target
from robotlb.core.changes import Change
from robotlb.core.cluster import Condition, Ingress, Service
from robotlb.core.failures import Failure
from robotlb.core.goal import Goal
from robotlb.core.plan import WantedAttachment
from robotlb.core.policy import Policy
from robotlb.core.problems import Problem, Reason
from robotlb.core.queries import Query


@dataclass(frozen=True, slots=True)
class Read:
    query: Query


@dataclass(frozen=True, slots=True)
class Wait:
    seconds: float
    # A firm wait outlasts a newer desired state.
    firm: bool = False


@dataclass(frozen=True, slots=True)
class ReadService:
    """Asks the API server itself, since the watch may be behind."""


@dataclass(frozen=True, slots=True)
class SetFinalizer:
    present: bool


@dataclass(frozen=True, slots=True)
class SetStatus:
    # None leaves the addresses alone, but takes the condition away.
    ingress: tuple[Ingress, ...] | None
    condition: Condition | None


KubeStep = ReadService | SetFinalizer | SetStatus
Step = Read | Change | Wait | KubeStep

T = TypeVar("T")
Steps = Generator[Step, Any, T]


class Outcome(StrEnum):
    SUCCESS = "success"
    PARTIAL = "partial"
    DEFERRED = "deferred"
    SKIPPED = "skipped"
    RATE_LIMITED = "rate_limited"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Result:
    outcome: Outcome
    # None leaves what the Service shows as it is.
    condition: Condition | None = None
    ingress: tuple[Ingress, ...] | None = None
    not_before: float | None = None


@dataclass(slots=True)
class Memory:
    """What one run tells the next. Losing it costs requests or a Warning, never safety."""

    had_no_balancer: bool = False
    name_was_taken: bool = False
    create_in_doubt: bool = False
    balancer_vanished: bool = False
    refused_attachment: tuple[WantedAttachment, Problem] | None = None


@dataclass(slots=True)
class Run:
    service: Service
    goal: Goal
    policy: Policy
    memory: Memory
    started: float
    # The oldest inventory that this run may rest on, and the time of the last resync.
    inventory_since: float
    resynced_at: float
    problems: list[Problem] = field(default_factory=list)
    balancer: Balancer | None = None
    # Whether `balancer` comes from a live query, with nothing done since.
    live: bool = False
    node_names: Mapping[Target, str] = field(default_factory=dict)
    refusals: dict[Target, Failure] = field(default_factory=dict)

    def warn(self, reason: Reason, message: str) -> None:
        self.problems.append(Problem(reason, message))

    def note_refusal(self, node: str, target: Target, failure: Failure) -> None:
        self.refusals[target] = failure
        self.warn(Reason.TARGET_REFUSED, f"Hetzner refuses node {node} ({target}): {failure}")


class RequestError(Exception):
    """Ends a run because a step failed."""

    def __init__(self, doing: str, failure: Failure, reason: Reason = Reason.HETZNER_ERROR) -> None:
        super().__init__(f"Could not {doing}: {failure}")
        self.failure = failure
        self.problem = Problem(reason, str(self))


class LookAgain(Exception):
    """The balancer is not what the run took it for, so the run starts from the top."""
