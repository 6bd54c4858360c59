"""Turns the first signal into an exception, so that no later one can cut the cleanup short."""

import signal
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupts:
    def __init__(self) -> None:
        self.received = 0
        self._armed = True

    def install(self) -> None:
        for number in _SIGNALS:
            # Respects nohup.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._handle)

    def disarm(self) -> None:
        self._armed = False

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self._armed:
            self._armed, self.received = False, number
            raise KeyboardInterrupt
