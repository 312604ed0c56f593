import timeit
from collections.abc import Callable


def measure_min_seconds(function: Callable[[], object], run_count: int = 3) -> float:
    """Returns the minimum time of `run_count` calls, after a warm-up call that includes any JIT compilation."""
    function()
    return min(timeit.repeat(function, number=1, repeat=run_count))
