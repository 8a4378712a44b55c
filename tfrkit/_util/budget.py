"""The one form of a deadline."""

from time import perf_counter


class Budget:
    """Time that is running out."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self._end = seconds, perf_counter() + seconds

    @property
    def left(self) -> float:
        return max(self._end - perf_counter(), 0)

    def part(self, share: float) -> "Budget":
        """That share of what is left."""
        return Budget(share * self.left)
