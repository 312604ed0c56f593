"""Simulated captures that leak all 16 key bytes: byte b at samples 8 + 12 b and the two after it."""

from pathlib import Path

import numpy as np
from capture import KEY, SBOX, Array, Bytes, encrypt

OTHER_KEY: Bytes = KEY[::-1].copy()
# From the key expansion in FIPS 197, appendix A.1.
TENTH_ROUND_KEY: Bytes = np.frombuffer(bytes.fromhex("d014f9a8c9ee2589e13f0cc8b6630ca6"), np.uint8)
SAMPLE_COUNT = 208


def simulate_traces(values: Bytes) -> Array:
    traces = np.random.default_rng(len(values)).normal(0, 1, (len(values), SAMPLE_COUNT))
    weights = np.unpackbits(values[:, :, None], axis=2).sum(axis=2)
    for offset in range(3):
        traces[:, 8 + offset : 200 : 12] += weights
    return traces.astype("f4")


def simulate_encryptions(rows: int, key: Bytes) -> dict[str, Array]:
    plaintexts = np.random.default_rng(rows + 1).integers(0, 256, (rows, 16), np.uint8)
    ciphertexts = encrypt(plaintexts, np.tile(key, (rows, 1)))
    return {"traces": simulate_traces(SBOX[plaintexts ^ key]), "textin": plaintexts, "textout": ciphertexts}


def write(output_directory: Path) -> None:
    keyless = simulate_encryptions(1_500, KEY)
    last_inputs = np.argsort(SBOX).astype(np.uint8)[keyless["textout"] ^ TENTH_ROUND_KEY]
    for name, arrays in {
        "keyless": keyless,
        "keyed": keyless | {"key": KEY},
        "wrong-key": keyless | {"key": OTHER_KEY},
        "few": simulate_encryptions(8, OTHER_KEY),
        "decryption": {
            "traces": simulate_traces(last_inputs),
            "textin": keyless["textout"],
            "textout": keyless["textin"],
        },
        "ciphertexts-only": {"traces": simulate_traces(last_inputs), "textout": keyless["textout"]},
    }.items():
        (output_directory / f"whole-{name}").mkdir()
        np.savez(output_directory / f"whole-{name}" / f"{name}.npz", allow_pickle=False, **arrays)
