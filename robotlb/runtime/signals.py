"""The signals that the operator waits for. It imports nothing heavy, so it can act first."""

import signal

AWAITED = {signal.SIGTERM, signal.SIGINT, signal.SIGUSR1}


def hold_signals() -> None:
    """From here on they wait for `next_signal`, in every thread and child started later.

    Blocked signals also reach PID 1, for which the kernel drops those that have no handler.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED)


def next_signal() -> int:
    return signal.sigwait(AWAITED)
