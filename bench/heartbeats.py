"""The operator's CPU per node heartbeat, beside a bare loop on the same stream."""

import sys
import time
from itertools import cycle, islice
from pathlib import Path

from bench import usage
from bench.fleet import Fleet, in_parallel, require
from bench.rows import Figure, Row
from robotlb.sandbox.child import Child

# Process times move in steps of 10 ms, and these take dozens of steps.
_HEARTBEATS = 2000
_DRAIN_SECONDS = 0.2


def heartbeat_cost(fleet: Fleet, row: Row) -> Figure:
    version = fleet.cluster.get("/api/v1/nodes?limit=1")["metadata"]["resourceVersion"]
    script = Path(__file__).with_name("bare_watch.py")
    kubeconfig = fleet.sandbox.control_plane.kubeconfig
    log = fleet.sandbox.directory / "bare-watch.log"
    log.unlink(missing_ok=True)
    command = (sys.executable, script, kubeconfig, version, str(_HEARTBEATS))
    bare = Child(command, log, env=fleet.operator.environment)
    try:
        fleet.wait(lambda: "watching" in bare.log_tail() or not bare.running, "the bare loop")
        before, started = usage.cpu_seconds(fleet.operator), time.monotonic()
        in_parallel(fleet.cluster.heartbeat, islice(cycle(fleet.nodes), _HEARTBEATS))
        rate = _HEARTBEATS / (time.monotonic() - started)
        time.sleep(_DRAIN_SECONDS)
        ours = usage.cpu_seconds(fleet.operator) - before
        fleet.wait(lambda: not bare.running, "the bare loop to end")
        require(bare.process.returncode == 0, f"The bare loop failed:\n{bare.log_tail()}")
    finally:
        bare.kill()
    least = float(bare.log_tail(1))
    each = 1e6 / _HEARTBEATS
    note = f"{ours * each:.0f} against {least * each:.0f} µs, at {rate:.0f} a second"
    return Figure(row, ours / least, note)
