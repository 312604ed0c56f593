"""Times guessing entropy in Python, as JSON. usage: entropy_peers.py DIRECTORY [TIMES [FIGURE]]

TIMES is a JSON object that maps attack trace counts to Stillpoint's seconds. With it, the output is the series of the
paper's Figure 1, which are also plotted to the file FIGURE.
"""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from aes import SBOX
from numpy.typing import NDArray
from timing import measure_min_seconds

directory = Path(sys.argv[1])
log_probabilities = np.fromfile(directory / "logProbabilities", "<f4").reshape(-1, 256)
probabilities = np.exp(log_probabilities)
plaintexts = np.fromfile(directory / "plaintexts", np.uint8)[2::16]
orders = np.fromfile(directory / "orders", "<u4").reshape(100, -1).astype(np.int64)
GUESSES: NDArray[np.uint8] = np.arange(256, dtype=np.uint8)


def rank_with_nested_loops(attack_count: int, trace_count: int) -> None:
    for order in orders[:attack_count, :trace_count]:
        totals = np.zeros(256)
        for trace_number, row in enumerate(order, 1):
            for guess in range(256):
                totals[guess] += np.log(probabilities[row, SBOX[plaintexts[row] ^ guess]])
            if trace_number % 10 == 0:
                np.count_nonzero(totals > totals[0])


def rank_vectorised(attack_count: int, trace_count: int) -> None:
    """The paper's implementation: the loop over guesses is vectorised, and those over attacks and traces are not."""
    for order in orders[:attack_count, :trace_count]:
        totals = np.zeros(256)
        for trace_number, row in enumerate(order, 1):
            totals += np.log(probabilities[row][SBOX[plaintexts[row] ^ GUESSES]])
            if trace_number % 10 == 0:
                np.count_nonzero(totals > totals[0])


@numba.njit(parallel=True, fastmath=True)
def compute_ranks(score_differences: Any, orders: Any) -> Any:
    ranks = np.empty(orders.shape, np.float32)
    for attack in numba.prange(orders.shape[0]):
        totals: NDArray[np.float32] = np.zeros(256, np.float32)
        for trace_index in range(orders.shape[1]):
            differences, half_ranks = score_differences[orders[attack, trace_index]], np.int32(0)
            for guess in range(256):
                totals[guess] += differences[guess]
                half_ranks += np.int32(totals[guess] > 0) + np.int32(totals[guess] >= 0)
            ranks[attack, trace_index] = (half_ranks - 1) / 2
    return ranks


def rank_with_numba() -> Any:
    scores = np.take_along_axis(log_probabilities, SBOX[plaintexts[:, None] ^ GUESSES].astype(int), 1)
    return compute_ranks(scores - scores[:, :1], orders)


def measure_series(stillpoint_seconds: dict[str, float]) -> dict[str, list[float]]:
    trace_counts = [int(count) for count in stillpoint_seconds]
    return {
        "Nested loops (1 attack timed, x 100)": [
            100 * measure_min_seconds(partial(rank_with_nested_loops, 1, n), 1) for n in trace_counts
        ],
        "The paper's form (10 timed, x 10)": [
            10 * measure_min_seconds(partial(rank_vectorised, 10, n)) for n in trace_counts
        ],
        "Stillpoint, through the API": list(stillpoint_seconds.values()),
    }


def plot_series(path: str, trace_counts: list[int], series: dict[str, list[float]]) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
    for (label, seconds), marker in zip(series.items(), "s^o", strict=True):
        axes.semilogy(trace_counts, seconds, marker=marker, label=label)
    axes.set(xlabel="Traces in each of 100 attacks, ranked every 10", ylabel="Seconds", title="Simulated predictions")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    if len(sys.argv) > 2:
        stillpoint_seconds = json.loads(sys.argv[2])
        series = measure_series(stillpoint_seconds)
        if len(sys.argv) > 3:
            plot_series(sys.argv[3], [int(count) for count in stillpoint_seconds], series)
        print(json.dumps(series))
    else:
        times = {
            "numba": measure_min_seconds(rank_with_numba, 9),
            "paper": 10 * measure_min_seconds(partial(rank_vectorised, 10, 5_000)),
        }
        print(json.dumps(times | {"ge": rank_with_numba().mean(0).tolist()}))
