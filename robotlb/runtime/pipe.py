"""The pipe between the two processes. Both ends are ours, so pickle is safe."""

from __future__ import annotations

import pickle
import socket
from threading import Lock
from typing import Any


class Pipe:
    def __init__(self, end: socket.socket) -> None:
        self._socket = end
        self._reader = end.makefile("rb")
        self._sending = Lock()

    def send(self, message: object) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        with self._sending:
            self._socket.sendall(data)

    def receive(self) -> Any:
        """Raises EOFError once the other end is gone, also in mid-message."""
        try:
            return pickle.load(self._reader)
        except (OSError, pickle.UnpicklingError) as error:
            raise EOFError from error

    def close(self) -> None:
        self._reader.close()
        self._socket.close()
