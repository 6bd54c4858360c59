"""The scenarios for memory and CPU."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bench import rows, usage
from bench.fleet import RAISED_RATE_LIMIT, Fleet
from bench.heartbeats import heartbeat_cost
from bench.rows import Figure, Row
from robotlb.sandbox import Sandbox
from robotlb.sandbox.waiting import until

_NODES = 100
_IMAGES = 50
_FEW_SERVICES = 10
_THREAD_EXIT_SECONDS = 10


def footprint() -> Iterator[Figure]:
    with _fleet(_NODES) as fleet:
        _converge(fleet, _FEW_SERVICES)
        yield heartbeat_cost(fleet, rows.HEARTBEAT_FEW)
    with _fleet(_NODES) as fleet:
        small = _converge(fleet, rows.SERVICES)
        yield _memory(fleet, rows.MEMORY)
    with _fleet(_NODES) as fleet:
        large = _converge(fleet, 10 * rows.SERVICES)
        yield Figure(rows.SCALING, large / small, f"{large:.1f} against {small:.2f} s")
        yield heartbeat_cost(fleet, rows.HEARTBEAT_MANY)
        yield _memory(fleet, rows.MEMORY_TENFOLD)


def growth() -> Iterator[Figure]:
    with _fleet(rows.NODES) as fleet:
        fleet.start()
        fleet.settle()
        threads = usage.threads(fleet.operator)

        def one_round() -> float:
            names = fleet.add_services(rows.SERVICES)
            fleet.wait_published()
            fleet.delete_services(names)
            return usage.pss(fleet.operator)

        first, *later = [one_round() for _ in range(1 + rows.ROUNDS)]
        with suppress(TimeoutError):
            until(lambda: usage.threads(fleet.operator) <= threads, "threads", _THREAD_EXIT_SECONDS)
        left = usage.threads(fleet.operator)
        note = f"from {first:.1f} MiB; {threads} threads before, {left} after"
        yield Figure(rows.GROWTH, later[-1] - first, note, "threads left" * (left > threads))


@contextmanager
def _fleet(nodes: int) -> Iterator[Fleet]:
    with Sandbox() as sandbox:
        sandbox.cloud.rate_limit = RAISED_RATE_LIMIT
        yield Fleet(sandbox, nodes, _IMAGES)


def _converge(fleet: Fleet, services: int) -> float:
    """CPU seconds beyond those of a start with no Service, which would flatter any ratio."""
    fleet.start()
    time.sleep(0.5)
    empty = usage.cpu_seconds(fleet.operator)
    fleet.operator.stop()
    fleet.add_services(services)
    fleet.start()
    fleet.wait_published()
    fleet.settle()
    spent = usage.cpu_seconds(fleet.operator) - empty
    fleet.require_complete()
    return spent


def _memory(fleet: Fleet, row: Row) -> Figure:
    """Creating never lists all balancers, as a restart and every resync do, so both are seen."""
    created = usage.pss(fleet.operator)
    fleet.restart()
    listed = usage.pss(fleet.operator)
    note = f"{created:.0f} after creating, {listed:.0f} after a restart"
    return Figure(row, max(created, listed), note)
