"""Prints small inputs for guessing entropy, each with the curve that a naive implementation computes."""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2] / "fixtures"))
capture: Any = importlib.import_module("capture")

# FIPS 197, appendix A.1: the last round key of the fixtures' key.
LAST_ROUND_KEY = bytes.fromhex("d014f9a8c9ee2589e13f0cc8b6630ca6")
SHIFT_ROWS_SOURCE = [0, 5, 10, 15, 4, 9, 14, 3, 8, 13, 2, 7, 12, 1, 6, 11]
ROW_COUNT, ATTACK_COUNT = 60, 4


def create_case(value: str, byte: int) -> dict[str, Any]:
    rng = np.random.default_rng(byte)
    plaintexts = rng.integers(256, size=(ROW_COUNT, 16), dtype=np.uint8)
    ciphertexts = capture.encrypt(plaintexts, np.tile(capture.KEY, (ROW_COUNT, 1)))
    if value == "sbox":
        key, values = capture.KEY[byte], capture.SBOX[plaintexts[:, [byte]] ^ np.arange(256)]
    else:
        sbox_inputs = np.argsort(capture.SBOX)[ciphertexts[:, [byte]] ^ np.arange(256)]
        key, values = LAST_ROUND_KEY[byte], sbox_inputs ^ ciphertexts[:, [SHIFT_ROWS_SOURCE[byte]]]
    # Multiples of 1/64 sum exactly in float32, so even ties must match.
    log_probabilities = (64 * (rng.normal(-8, 1, (ROW_COUNT, 256)) + 0.7 * np.eye(256)[values[:, key]])).round() / 64
    orders = np.array([rng.permutation(ROW_COUNT) for _ in range(ATTACK_COUNT)])
    totals = np.take_along_axis(log_probabilities, values.astype(int), 1)[orders].cumsum(1)
    ranks = (totals > totals[..., [key]]).sum(2) + ((totals == totals[..., [key]]).sum(2) - 1) / 2
    arrays = {
        "logs": log_probabilities,
        "plaintexts": plaintexts,
        "ciphertexts": ciphertexts,
        "keys": capture.KEY,
        "orders": orders,
    }
    lists = {name: array.ravel().tolist() for name, array in arrays.items()}
    return {**lists, "target": {"value": value, "byte": byte}, "ge": ranks.mean(0).tolist()}


if __name__ == "__main__":
    print(json.dumps([create_case("sbox", 2), *(create_case("last-round", byte) for byte in range(16))]))
