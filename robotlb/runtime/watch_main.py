"""The watch process. It ends when its pipe closes or an actor dies, and is then started afresh."""

from __future__ import annotations

import logging
import os
import signal
import socket
import sys
import time
from threading import Thread
from typing import NoReturn

from robotlb.actors.base import Post
from robotlb.actors.messages import Heartbeat, LogLine, PipeMessage
from robotlb.actors.placement_reader import PlacementReader
from robotlb.actors.timer import Schedule, Timer
from robotlb.actors.watchers import NodeWatcher, ServiceWatcher, SliceWatcher
from robotlb.core.policy import Policy
from robotlb.core.problems import UserError
from robotlb.kube.api import Api
from robotlb.runtime.pipe import Pipe

HEARTBEAT_INTERVAL = 0.5


class _Uplink(logging.Handler):
    def __init__(self, pipe: Pipe) -> None:
        super().__init__()
        self._pipe = pipe

    def send(self, message: PipeMessage) -> None:
        try:
            self._pipe.send(message)
        except OSError:
            os._exit(0)

    def emit(self, record: logging.LogRecord) -> None:
        self.send(LogLine(record.levelno, self.format(record)))

    def exit_when_closed(self) -> None:
        try:
            self._pipe.receive()
        except EOFError:
            os._exit(0)


def _posts(api: Api, uplink: _Uplink, policy: Policy) -> list[Post]:
    schedule, send = Schedule(), uplink.send
    reader = Post(
        "PlacementReader",
        lambda post: PlacementReader.start(post, api, send, schedule, policy.resync_interval),
    )
    return [
        Post("Timer", lambda post: Timer.start(post, schedule)),
        reader,
        Post(
            "ServiceWatcher",
            lambda post: ServiceWatcher.start(post, api, send, reader, policy.require_class),
        ),
        Post("NodeWatcher", lambda post: NodeWatcher.start(post, api, send, reader)),
        Post("SliceWatcher", lambda post: SliceWatcher.start(post, api, send, reader)),
    ]


def main() -> NoReturn:
    # These stay blocked as inherited: sent to the process group, they are for the other process.
    signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGUSR1, signal.SIGINT})
    pipe = Pipe(socket.socket(fileno=int(sys.argv[1])))
    uplink = _Uplink(pipe)
    try:
        policy: Policy = pipe.receive()
    except EOFError:
        os._exit(0)
    Thread(target=uplink.exit_when_closed, daemon=True).start()
    logging.basicConfig(handlers=[uplink], level=logging.INFO, format="%(message)s")
    logging.captureWarnings(True)
    try:
        posts = _posts(Api.from_environment(), uplink, policy)
    except UserError as error:
        logging.error("%s", error)
        os._exit(1)
    for post in posts:
        post.start()
    while all(post.is_alive() for post in posts):
        uplink.send(Heartbeat(tuple(shot for post in posts for shot in post.snapshots())))
        time.sleep(HEARTBEAT_INTERVAL)
    os._exit(1)


if __name__ == "__main__":
    main()
