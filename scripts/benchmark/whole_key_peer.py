"""Times SCALib from a raw file to each byte's GE and the whole key's rank, as JSON. usage: whole_key_peer.py FILE

It hard-codes what an audit must detect: that the S-box output leaks, and each byte's masking scheme.
"""

import json
import sys
from typing import Any

import h5py
import numba
import numpy as np
from aes import SBOX
from numpy.typing import NDArray
from scalib.metrics import SNR
from scalib.modeling import Lda, LdaAcc
from scalib.postprocessing import rank_nbin
from timing import measure_min_seconds

POI_COUNT, ATTACK_COUNT, RANKED_ATTACK_COUNT, ATTACK_TRACE_COUNT = 30, 100, 21, 1_000
RANKED_TRACE_COUNTS = np.unique(np.geomspace(1, ATTACK_TRACE_COUNT, 20).astype(int))
BYTES: NDArray[np.uint8] = np.arange(256, dtype=np.uint8)
HADAMARD = np.where(np.bitwise_count(BYTES[:, None] & BYTES) % 2, -1, 1).astype(np.float32)
MIN_PROBABILITY = 1e-30


def compute_shares(outputs: Any, masks: Any) -> Any:
    """Returns the outputs XOR their per-byte masks, those masks, outputs 2 to 15 XOR the common mask, and that mask."""
    byte_masks, common_mask = masks[:, :14], masks[:, 15:]
    columns = [outputs[:, :2], outputs[:, 2:] ^ byte_masks, byte_masks, outputs[:, 2:] ^ common_mask, common_mask]
    return np.concatenate(columns, axis=1).astype(np.uint16)


def predict_shares(traces: Any, shares: Any, attack_traces: Any) -> Any:
    snr = SNR(nc=256)
    snr.fit_u(traces, shares)
    points = np.sort(np.argpartition(snr.get_snr(), -POI_COUNT)[:, -POI_COUNT:])
    accumulator = LdaAcc(nc=256, pois=points.tolist())
    accumulator.fit_u(traces, shares)
    return Lda(accumulator, p=1).predict_proba(attack_traces).astype(np.float32)


def combine_shares(probabilities: Any) -> list[Any]:
    """Returns each output's log probabilities. An XOR's distribution is a product in the Walsh-Hadamard domain."""
    unmasked, byte_masked, byte_masks, common_masked, (common_mask,) = np.split(probabilities, [2, 16, 30, 44])
    common_spectrum = common_mask @ HADAMARD

    def unmask(masked: Any, mask_spectrum: Any) -> Any:
        return np.log(((masked @ HADAMARD * mask_spectrum) @ HADAMARD).clip(MIN_PROBABILITY))

    pairs = zip(byte_masked, byte_masks, common_masked, strict=True)
    return [
        *np.log(unmasked + MIN_PROBABILITY),
        *(unmask(a, mask @ HADAMARD) + unmask(b, common_spectrum) for a, mask, b in pairs),
    ]


@numba.njit(parallel=True, fastmath=True)
def rank_first_candidate(scores: Any, orders: Any) -> Any:
    ranks = np.empty(orders.shape, np.float32)
    for attack in numba.prange(orders.shape[0]):
        totals: NDArray[np.float32] = np.zeros(256, np.float32)
        for trace_index in range(orders.shape[1]):
            trace_scores, rank = scores[orders[attack, trace_index]], np.int32(0)
            for guess in range(256):
                totals[guess] += trace_scores[guess]
                rank += np.int32(totals[guess] > totals[0])
            ranks[attack, trace_index] = rank
    return ranks


def count_traces_to_byte(scores: Any, orders: Any) -> int:
    failed_indices = np.flatnonzero(rank_first_candidate(scores, orders).mean(0) >= 1)
    return int(failed_indices.max(initial=-1)) + 2


def estimate_log2_rank(totals: Any) -> float:
    if not totals.argmax(1).any():
        return 0
    costs = totals.max(1, keepdims=True) - totals
    return float(np.log2(rank_nbin(costs, np.zeros(16, int), 512, method="hist")[1]))


def run_attack(path: str) -> dict[str, Any]:
    with h5py.File(path) as file:
        traces, metadata = file["traces"][:].astype(np.int16), file["metadata"][:]
    train, test = slice(len(traces) * 70 // 100), slice(len(traces) * 85 // 100, None)
    inputs = metadata["plaintext"] ^ metadata["key"]
    shares = compute_shares(SBOX[inputs[train]], metadata["masks"][train])
    outputs = combine_shares(predict_shares(traces[train], shares, traces[test]))
    # Candidate k is the stored key byte XOR k, so the correct candidate has index 0.
    scores = [
        np.take_along_axis(output, SBOX[column[:, None] ^ BYTES].astype(np.intp), 1)
        for output, column in zip(outputs, inputs[test].T, strict=True)
    ]
    rng = np.random.default_rng(0)
    orders = np.stack([rng.choice(len(scores[0]), ATTACK_TRACE_COUNT, replace=False) for _ in range(ATTACK_COUNT)])
    prefixes = np.less.outer(np.arange(ATTACK_TRACE_COUNT), RANKED_TRACE_COUNTS).T.astype(np.float32)
    ranked_orders = orders[:RANKED_ATTACK_COUNT]
    totals = np.array([[prefixes @ byte_scores[order] for byte_scores in scores] for order in ranked_orders], "f8")
    ranks = np.median([[estimate_log2_rank(prefix) for prefix in attack.swapaxes(0, 1)] for attack in totals], axis=0)
    best_candidates = np.array([byte_scores.sum(0).argmax() for byte_scores in scores], np.uint8)
    return {
        "key": (best_candidates ^ metadata["key"][-1]).tobytes().hex(),
        "tracesToByte": [count_traces_to_byte(byte_scores, orders) for byte_scores in scores],
        "log2Rank": dict(zip(RANKED_TRACE_COUNTS.tolist(), ranks.round(1).tolist(), strict=True)),
    }


if __name__ == "__main__":
    result: dict[str, Any] = {}
    seconds = measure_min_seconds(lambda: result.update(run_attack(sys.argv[1])))
    print(json.dumps(result | {"seconds": seconds}))
