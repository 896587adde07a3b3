"""How long a call may take."""

import math
import time

from ._errors import invalid


class Deadline:
    """The end of a call that starts now, and may take `timeout` seconds."""

    def __init__(self, timeout: float | None) -> None:
        if timeout is not None and not timeout >= 0:
            raise invalid("timeout", f"is {timeout}; it must be at least 0")
        self.end = time.monotonic() + (math.inf if timeout is None else timeout)

    def remaining(self) -> float | None:
        return None if self.end == math.inf else max(self.end - time.monotonic(), 0)
