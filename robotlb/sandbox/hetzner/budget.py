"""The rate limit: a bucket that refills evenly over an hour."""

import math

_HOUR = 3600


class Budget:
    """Counts what is spent rather than what is left, so that a raised limit is usable at once."""

    def __init__(self, now: float) -> None:
        self._spent = 0.0
        self._counted_at = now

    def take(self, limit: int, now: float) -> bool:
        refilled = (now - self._counted_at) * limit / _HOUR
        self._spent = max(0.0, min(self._spent, limit) - refilled)
        self._counted_at = now
        if self._remaining(limit) < 1:
            return False
        self._spent += 1
        return True

    def set_remaining(self, remaining: int, limit: int, now: float) -> None:
        self._spent = max(0, limit - remaining)
        self._counted_at = now

    def headers(self, limit: int, unix_time: float) -> dict[str, str]:
        full_at = unix_time + self._spent * _HOUR / max(limit, 1)
        return {
            "RateLimit-Limit": str(limit),
            "RateLimit-Remaining": str(self._remaining(limit)),
            "RateLimit-Reset": str(math.ceil(full_at)),
        }

    def _remaining(self, limit: int) -> int:
        # The margin keeps rounding errors from eating a whole request.
        return int(limit - self._spent + 1e-6)
