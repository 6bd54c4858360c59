"""Restarts dead actors and the watch process with backoff, and says when that does not help."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock
from typing import Protocol

from loguru import logger

from robotlb.actors.base import Snapshot
from robotlb.core.backoff import Backoff

# This many deaths, none after a steady spell, mean that restarting does not help.
HOPELESS_AFTER = 5
STEADY_AFTER = 60.0


class Charge(Protocol):
    name: str

    def start(self) -> None: ...
    def stop(self) -> None: ...
    def is_alive(self) -> bool: ...
    def snapshots(self) -> list[Snapshot]: ...


@dataclass(slots=True)
class _History:
    deaths: int = 0
    restarted_at: float = 0.0
    restart_at: float | None = None
    backoff: Backoff = field(default_factory=lambda: Backoff(0.25, 30))


class Supervisor:
    def __init__(self, on_restart: Callable[[str], None]) -> None:
        self._on_restart = on_restart
        self._charges: dict[Charge, _History | None] = {}
        self._lock = Lock()

    def add(self, charge: Charge) -> None:
        with self._lock:
            charge.start()
            self._charges[charge] = None

    def remove(self, charge: Charge) -> None:
        with self._lock:
            self._charges.pop(charge, None)
            charge.stop()

    def check(self, now: float) -> None:
        with self._lock:
            for charge, history in self._charges.items():
                if history and history.restart_at is not None:
                    if now >= history.restart_at:
                        self._restart(charge, history, now)
                elif not charge.is_alive():
                    self._charges[charge] = self._note_death(charge, history or _History(), now)
                elif history and now >= history.restarted_at + STEADY_AFTER:
                    self._charges[charge] = None

    def snapshots(self) -> list[Snapshot]:
        return [snapshot for charge in self._charges.copy() for snapshot in charge.snapshots()]

    def troubles(self, now: float) -> list[str]:
        dying = [
            f"{charge.name} has died {history.deaths} times in a row"
            for charge, history in self._charges.copy().items()
            if history and history.deaths >= HOPELESS_AFTER
        ]
        stuck = [
            f"{shot.actor} is stuck: {shot.doing} for {now - shot.since:.0f} s"
            for shot in self.snapshots()
            if now > shot.stuck_at
        ]
        return dying + stuck

    def _note_death(self, charge: Charge, history: _History, now: float) -> _History:
        history.deaths += 1
        delay = history.backoff.next()
        history.restart_at = now + delay
        logger.error("{} has stopped working; restarting it in {:g} s", charge.name, delay)
        return history

    def _restart(self, charge: Charge, history: _History, now: float) -> None:
        history.restart_at, history.restarted_at = None, now
        self._on_restart(charge.name)
        try:
            charge.start()
        except (OSError, RuntimeError) as error:  # Out of threads, processes or memory.
            logger.error("Could not restart {}: {}", charge.name, error)
