"""Waiting for real processes, with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

from robotlb.sandbox.hetzner import Cloud

_Result = TypeVar("_Result")

_POLL_SECONDS = 0.03


def until(check: Callable[[], _Result | None], what: str, timeout: float = 20.0) -> _Result:
    """Return the first truthy value of `check`."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        if time.monotonic() >= deadline:
            raise TimeoutError(f"Waited {timeout:g} s in vain for {what}.")
        time.sleep(_POLL_SECONDS)
    return result


def settled(cloud: Cloud, quiet: float = 1.0, timeout: float = 60) -> None:
    """Return once no request has arrived for `quiet` seconds, so never sooner than that."""
    seen, since = len(cloud.requests), time.monotonic()

    def is_quiet() -> bool:
        nonlocal seen, since
        if len(cloud.requests) != seen:
            seen, since = len(cloud.requests), time.monotonic()
        return time.monotonic() - since >= quiet

    try:
        until(is_quiet, f"{quiet:g} s without a Hetzner request", timeout)
    except TimeoutError as error:
        latest = ", ".join(f"{each.operation} ({each.status})" for each in cloud.requests[-10:])
        raise TimeoutError(f"{error} The latest were: {latest}") from None
