"""Prints the reference oracle's expected values. usage: ORACLE_DIRECTORY curves|rules|frequencies [FILE...]"""

import importlib
import itertools
import json
import sys
from pathlib import Path
from typing import Any

import h5py
import numpy as np

sys.path.insert(0, sys.argv[1])
oracle: Any = importlib.import_module("oracle")


def create_curve_case(seed: int, value: str, leakage: str) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    row_count, attack_traces, byte, step = 150, 101, int(rng.integers(16)), int(rng.integers(1, 8))
    plaintexts, keys = rng.integers(256, size=(2, row_count, 16), dtype=np.uint8)
    ciphertexts = oracle.encrypt(plaintexts, keys)
    if value == "sbox":
        values = oracle.sbox_classes(plaintexts, keys, byte)
    else:
        values = oracle.last_round_classes(ciphertexts, keys, byte)
    classes, class_count = {
        "identity": (values, 256),
        "hamming-weight": (oracle.HW[values], 9),
        "bit": (values >> 5 & 1, 2),
    }[leakage]
    logits = rng.normal(size=(row_count, class_count)) + 0.8 * np.eye(class_count)[classes[:, 0]]
    predictions = (logits - np.log(np.exp(logits).sum(1, keepdims=True))).astype(np.float32)
    orders = np.array([rng.permutation(row_count)[:attack_traces] for _ in range(8)])
    traces, ge, success = oracle.curve(predictions, classes, orders, step)
    arrays = {"logProbabilities": predictions, "plaintexts": plaintexts, "ciphertexts": ciphertexts, "keys": keys}
    return {
        "input": {name: array.ravel().tolist() for name, array in {**arrays, "orders": orders}.items()}
        | {"target": {"byte": byte, "value": value, "leakage": leakage, "bit": 5}}
        | {"attackTraces": attack_traces, "attacks": 8, "step": step},
        "expected": {
            "traces": traces.tolist(),
            "ge": ge.tolist(),
            "successRate": success.tolist(),
            "tracesToKey": oracle.traces_to_key(traces, ge),
            "tracesToZero": oracle.traces_to_zero(traces, ge),
            "evidence": oracle.evidence(predictions, classes[:, 0]),
        },
    }


def curves() -> list[dict[str, Any]]:
    targets = itertools.product(["sbox", "last-round"], ["identity", "hamming-weight", "bit"])
    return [create_curve_case(seed, value, leakage) for seed, (value, leakage) in enumerate(targets)]


def rules(saved_runs: str) -> list[Any]:
    """Returns each saved run's stopping epoch, and each epoch's hit and v."""
    decisions = []
    for run in json.loads(Path(saved_runs).read_text()):
        stop = run["settings"]["stop"]
        rule = stop["w"], stop["persistence"], stop["v"]
        epoch_results = [oracle.hit(epoch["traces"], epoch["ge"], epoch["evidence"], *rule) for epoch in run["epochs"]]
        decisions.append([oracle.stop_epoch([hit for hit, _ in epoch_results], stop["patience"]), epoch_results])
    return decisions


def frequencies(traces: str, output_path: str) -> None:
    """Saves, for each attack trace, the profiling set's label frequencies of last-round byte 0."""
    with h5py.File(traces) as file:
        metadata, row_count = file["Profiling_traces/metadata"][:], len(file["Attack_traces/metadata"])
    labels = oracle.last_round_classes(metadata["ciphertext"], metadata["key"], 0)[:, 0]
    np.save(output_path, np.tile(np.bincount(labels, minlength=256) / len(labels), (row_count, 1)))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
