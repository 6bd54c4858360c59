"""The scenario for how soon the operator reacts."""

import time
from collections.abc import Iterator
from math import ceil
from statistics import median

from bench import rows, work
from bench.fleet import RAISED_RATE_LIMIT, Fleet
from bench.rows import Figure, Row
from robotlb.sandbox import Sandbox
from robotlb.sandbox.waiting import until

_SAMPLES = 40


def delays() -> Iterator[Figure]:
    with Sandbox() as sandbox:
        sandbox.cloud.rate_limit = RAISED_RATE_LIMIT
        fleet = Fleet(sandbox, rows.NODES)
        work.start(fleet, rows.SERVICES)
        yield _p95(rows.NODE_DELAY, [_node_delay(fleet) for _ in range(_SAMPLES)])
        yield _p95(rows.ADDRESS_DELAY, [_address_delay(fleet) for _ in range(_SAMPLES)])
        fleet.require_complete()


def _node_delay(fleet: Fleet) -> float:
    """A node joins and leaves in turn."""
    runs, first = fleet.runs("success"), len(fleet.cloud.requests)
    # The simulator stamps requests with this clock too.
    changed = time.monotonic()
    if len(fleet.nodes) > rows.NODES:
        fleet.remove_node(list(fleet.nodes)[-1])
    else:
        fleet.add_node()
    # Asking for the metrics any sooner would delay the write.
    writes = until(lambda: [r for r in fleet.cloud.requests[first:] if r.is_write], "a write")
    fleet.wait_runs("success", runs + len(fleet.services))
    return writes[0].at - changed


def _address_delay(fleet: Fleet) -> float:
    created = time.monotonic()
    (name,) = fleet.add_services(1)
    until(lambda: fleet.cluster.ingress(name), f"the address of {name}")
    return time.monotonic() - created


def _p95(row: Row, samples: list[float]) -> Figure:
    note = f"median {median(samples):.2f}, worst {max(samples):.2f} of {len(samples)}"
    return Figure(row, sorted(samples)[ceil(0.95 * len(samples)) - 1], note)
