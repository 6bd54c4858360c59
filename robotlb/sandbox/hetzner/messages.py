"""What goes into the simulator and what comes out."""

from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
Query = list[tuple[str, str]]

NO_ANSWER = 0


@dataclass(slots=True)
class Reply:
    """An answer. The transport waits `delay` seconds, then sends it or, with `drop`, hangs up."""

    status: int
    headers: dict[str, str]
    body: Json | bytes | None
    delay: float = 0.0
    drop: bool = False


@dataclass(slots=True)
class LoggedRequest:
    """A request as it arrived. `status` is 0 if the connection was dropped."""

    at: float
    method: str
    path: str
    query: Query
    body: Any
    token: str
    operation: str
    status: int = NO_ANSWER

    @property
    def is_write(self) -> bool:
        return self.method != "GET"


def detached(value: Any) -> Any:
    """Copy JSON data, so that its sender and its receiver share nothing."""
    if isinstance(value, dict):
        return {key: detached(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [detached(item) for item in value]
    return value
