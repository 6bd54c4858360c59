"""The rows of both tables, each with its target, and the figures that are held against them."""

from dataclasses import dataclass

SERVICES = 100
NODES = 25
PORTS = (80, 443)
CHURN = 2000
ROUNDS = 20
REFUSAL_WINDOW = 300


@dataclass(frozen=True)
class Row:
    title: str
    # None for a row that is only reported.
    limit: float | None
    unit: str = ""
    # What the target demands beside the limit. The scenario reports a breach as a flaw.
    also: str = ""
    floor: int | None = None
    # Counted from the sources of the Rust robotlb, as a lower bound.
    baseline: int | None = None


@dataclass(frozen=True)
class Figure:
    row: Row
    value: float
    note: str = ""
    flaw: str = ""

    @property
    def missed(self) -> bool:
        return bool(self.flaw) or (self.row.limit is not None and self.value > self.row.limit)


NEW_SERVICE = Row("One new Service, warm", 5, also="1 write", floor=2, baseline=31)
START = Row(f"Start with {SERVICES} new Services", 200, floor=102, baseline=3100)
RESYNC = Row("One resync, no drift", 3, also="no write", floor=2, baseline=100)
RESTART = Row("Restart, nothing changed", 5, also="no write", floor=2, baseline=100)
NODE_JOINS = Row("One node joins", 125, floor=100, baseline=200)
NODE_LEAVES = Row("One node leaves", 125, floor=100, baseline=200)
DELETE = Row("Delete one Service", 4, floor=2, baseline=29)
CHURNING = Row(f"{CHURN:,} heartbeats and {CHURN:,} slice updates", 0, floor=0)
REFUSED_NODE = Row("A refused node, 5 minutes, over idle", 5, floor=0, baseline=1000)
NEW_SERVICE_SINGLY = Row("No inline targets: one new Service", None, floor=27, baseline=31)
START_SINGLY = Row(f"No inline targets: {SERVICES} new Services", None, floor=2602, baseline=3100)

MEMORY = Row(f"Memory, {SERVICES} Services and 100 nodes", 110, "MiB")
MEMORY_TENFOLD = Row(f"Memory, {10 * SERVICES:,} Services and 100 nodes", 170, "MiB")
GROWTH = Row(f"Growth over {ROUNDS} rounds of {SERVICES} Services", 5, "MiB", "no thread left")
HEARTBEAT_FEW = Row("CPU per heartbeat over a bare loop, 10 Services", 2, "times")
HEARTBEAT_MANY = Row(f"CPU per heartbeat over a bare loop, {10 * SERVICES:,} Services", 2, "times")
NODE_DELAY = Row("Node change to first Hetzner write, p95", 1, "s")
ADDRESS_DELAY = Row("New Service to published address, p95", 2, "s")
SCALING = Row("CPU to converge ten times the Services", 12, "times")

REQUEST_ROWS = (
    NEW_SERVICE,
    START,
    RESYNC,
    RESTART,
    NODE_JOINS,
    NODE_LEAVES,
    DELETE,
    CHURNING,
    REFUSED_NODE,
    NEW_SERVICE_SINGLY,
    START_SINGLY,
)
FOOTPRINT_ROWS = (
    MEMORY,
    MEMORY_TENFOLD,
    GROWTH,
    HEARTBEAT_FEW,
    HEARTBEAT_MANY,
    NODE_DELAY,
    ADDRESS_DELAY,
    SCALING,
)
