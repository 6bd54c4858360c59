"""The state machine of one Service. It starts runs, feeds them replies, and sets timers."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import inf

from robotlb.core import messages as m
from robotlb.core.changes import Change, ChangeType, Detach, RemoveTarget, SetPublic
from robotlb.core.cluster import Inputs, Service
from robotlb.core.failures import Failure, Trouble
from robotlb.core.gateway.tickets import Urgency
from robotlb.core.goal import Goal, Intent, goal_of
from robotlb.core.notices import Throttle, change_events
from robotlb.core.pacing import PROVISIONING_DEADLINE, Contest, Pacing, ResyncClock, Trigger
from robotlb.core.policy import Policy
from robotlb.core.problems import Problem, Reason
from robotlb.core.report import ServiceReport
from robotlb.core.run.reconcile import announce, reconcile
from robotlb.core.run.status import is_published
from robotlb.core.run.steps import KubeStep, Memory, Outcome, Read, Result, Run, Step, Steps, Wait

# How long a record older than our own last write is put down to a watch that lags.
WATCH_LAG = 60.0

_DECIDED_BY_NODES = (RemoveTarget, Detach, SetPublic, ChangeType)
_OUTDATED = Failure(Trouble.OUTDATED, "the Service has changed")
_GATEWAY_LOST = Failure(Trouble.LOST, "robotlb's Hetzner gateway was restarted")
_OVERDUE = Problem(
    Reason.PROVISIONING_TIMEOUT,
    f"Hetzner has not finished the balancer after {PROVISIONING_DEADLINE:.0f} s; "
    "robotlb keeps checking, and the Hetzner console shows its actions",
)
_CONTESTED = Problem(
    Reason.STATUS_CONTESTED,
    "Something else keeps rewriting this Service's status, so robotlb restores it less often; "
    "stop the other controller, or give each its own loadBalancerClass (see --require-class)",
)


@dataclass(slots=True)
class _Active:
    number: int
    run: Run
    steps: Steps[Result]
    trigger: Trigger | None  # None for a repair of the status from memory.
    step: Step | None = None
    changes: list[Change] = field(default_factory=list)


class ServiceMachine:
    def __init__(self, policy: Policy, resync: ResyncClock) -> None:
        self.pacing = Pacing(resync)
        self.report = ServiceReport()
        self._policy = policy
        self._memory = Memory()
        self._throttle = Throttle()
        self._contest = Contest()
        self._service: Service
        self._goal: Goal
        self._written: tuple[Service, float] | None = None
        self._attempted: str | None = None
        # The fingerprint for which a status was published, and that status.
        self._memo: tuple[str, Result] | None = None
        self._active: _Active | None = None
        self._runs = 0
        self._timers = 0
        self._effects: list[m.Effect] = []

    @property
    def step(self) -> Step | None:
        return self._active.step if self._active else None

    def handle(self, event: m.Event, now: float) -> list[m.Effect]:
        """The first event must be Observed."""
        active = self._active
        match event:
            case m.Observed(inputs):
                self._observe(inputs, now)
            case m.Replied(run, value) if active and run == active.number:
                self._take_reply(active, value, now)
            case m.TimerFired(number) if number == self._timers:
                if active is None:
                    self._consider(now)
                elif isinstance(active.step, Wait):
                    self._advance(active, None, now)
            case m.NoticeLost(reason, note):
                self._throttle.unsay(reason, note)
            case m.GatewayRestarted() if active and isinstance(active.step, Read | Change):
                # A new number, in case the request did reach the new gateway.
                self._runs = active.number = self._runs + 1
                self._effects.append(m.Withdraw())
                self._advance(active, _GATEWAY_LOST, now)
        effects, self._effects = self._effects, []
        return effects

    def _observe(self, inputs: Inputs, now: float) -> None:
        service = inputs.service
        if self._written:
            ours, at = self._written
            if service.is_older_than(ours) and now < at + WATCH_LAG:
                service = service.with_writes_of(ours)
        self._service, self._goal = service, goal_of(inputs, self._policy)
        self.report.observe(service, self._goal)
        active = self._active
        if active is None:
            self._consider(now)
        elif self._is_overtaken(active, now):
            if isinstance(active.step, Wait):
                self._abandon(active, now)
            else:
                self._effects.append(m.Withdraw())

    def _is_overtaken(self, active: _Active, now: float) -> bool:
        """Whether the run's next step is better not taken, in view of what has come since."""
        step, run = active.step, active.run
        changed = run.goal.fingerprint != self._goal.fingerprint
        if isinstance(step, Wait):
            return changed and not step.firm
        # Background work may wait for the budget for minutes, and must not hold up real work.
        background = active.trigger and active.trigger.urgency is Urgency.BACKGROUND
        if isinstance(step, Read):
            return bool(background) and (changed or now >= self._repair_at())
        if background or isinstance(step, _DECIDED_BY_NODES):
            return changed and isinstance(step, Change)
        # Nodes may come and go without end, which must not starve the other changes.
        return isinstance(step, Change) and run.service.spec != self._service.spec

    def _repair_at(self) -> float:
        if self._memo is None or self._memo[0] != self._goal.fingerprint:
            return inf
        return inf if is_published(self._service, self._memo[1]) else self._contest.not_before

    def _consider(self, now: float) -> None:
        repair_at = self._repair_at()
        if self._goal.fingerprint != self._attempted:
            self._start(Trigger.CHANGE, now)
        elif now >= repair_at:
            self._start(None, now)
        elif now >= self.pacing.due:
            self._start(self.pacing.trigger, now)
        else:
            self._set_timer(min(repair_at, self.pacing.due))

    def _start(self, trigger: Trigger | None, now: float) -> None:
        tick = self.pacing.resync.last_tick(now)
        since = max(tick, now - trigger.max_age) if trigger else tick
        run = Run(self._service, self._goal, self._policy, self._memory, now, since, tick)
        if trigger is None:
            assert self._memo is not None
            steps = announce(run, self._memo[1])
            self._effects.append(m.LogChange("restore the status that something else altered"))
            if self._contest.note_repair(now):
                run.problems.append(_CONTESTED)
        else:
            steps = reconcile(run)
            self._attempted = self._goal.fingerprint
        self._runs += 1
        self._active = _Active(self._runs, run, steps, trigger)
        self._advance(self._active, None, now)

    def _take_reply(self, active: _Active, value: object, now: float) -> None:
        if isinstance(value, Failure):
            if value.trouble is Trouble.WITHDRAWN:
                self._abandon(active, now)
                return
        elif isinstance(value, Service):
            self._written = value, now
            if not value.is_older_than(self._service):
                self._service = self._service.with_writes_of(value)
                self.report.observe(self._service, self._goal)
            if value.spec != active.run.service.spec:
                value = _OUTDATED
        elif isinstance(active.step, Change):
            active.changes.append(active.step)
            self._effects.append(m.LogChange(str(active.step)))
        self._advance(active, value, now)

    def _advance(self, active: _Active, reply: object, now: float) -> None:
        try:
            step = active.step = active.steps.send(reply)
        except StopIteration as stop:
            self._finish(active, stop.value, now)
            return
        if self._is_overtaken(active, now):
            self._abandon(active, now)
        elif isinstance(step, Wait):
            self._set_timer(now + step.seconds)
        elif isinstance(step, KubeStep):
            self._effects.append(m.AskKubernetes(active.number, step, active.run.service))
        else:
            assert active.trigger is not None
            request = step.query if isinstance(step, Read) else step
            self._effects.append(m.AskGateway(active.number, request, active.trigger.urgency))

    def _abandon(self, active: _Active, now: float) -> None:
        active.steps.close()
        self._finish(active, Result(Outcome.SKIPPED, not_before=now), now, abandoned=True)

    def _finish(self, active: _Active, result: Result, now: float, abandoned: bool = False) -> None:
        self._active, run = None, active.run
        self._remember(run, result, abandoned)
        if active.trigger or result.outcome in (Outcome.FAILED, Outcome.SKIPPED):
            self.pacing.after(result, active.trigger or Trigger.CHANGE, run.started, now)
            overdue = result.outcome is Outcome.DEFERRED and self.pacing.is_overdue(now)
            run.problems += [_OVERDUE] * overdue
            failed = overdue or result.outcome is Outcome.FAILED
            self._effects.append(m.RunEnded(result.outcome, now - run.started, failed))
            self.report.conclude(run, result)
        if run.goal.intent is Intent.CLEAN_UP and result.outcome is Outcome.SUCCESS:
            self.pacing.due = inf
        self._effects += change_events(run.service, active.changes)
        self._effects += self._throttle.warnings(run.service, run.problems, now)
        self._consider(now)

    def _remember(self, run: Run, result: Result, abandoned: bool) -> None:
        if result.ingress is not None:
            self._memo = run.goal.fingerprint, result
        elif self._memo and (abandoned or _hetzner_is_unreachable(result)):
            # The address still stands, and is still worth defending.
            fingerprint, last = self._memo
            self._memo = fingerprint, replace(last, condition=result.condition or last.condition)
        else:
            self._memo = None

    def _set_timer(self, at: float) -> None:
        self._timers += 1
        self._effects.append(m.SetTimer(at, self._timers))


def _hetzner_is_unreachable(result: Result) -> bool:
    failed = result.condition is not None and result.condition.reason == Reason.HETZNER_ERROR
    return failed or result.outcome is Outcome.RATE_LIMITED
