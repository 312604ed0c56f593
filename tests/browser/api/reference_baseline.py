"""Prints the traces to key of the reference's own fit of one method, on the sets that a run used.

usage: reference_baseline.py REFERENCE_DIRECTORY DATA METHOD SETTINGS_JSON
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, sys.argv[1])
oracle: Any = importlib.import_module("oracle")
whole_key: Any = importlib.import_module("whole_key")

ATTACK_COUNT = 300
PREFIXES = {"template": "linear", "covariance": "covariance"}


def compute_traces_to_key(data: Path, method: str, settings: dict[str, Any]) -> int | None:
    raw_traces, metadata, *_ = whole_key.load(data)
    traces, byte = raw_traces.astype(np.float32), settings["target"]["byte"]
    train, validation, test = (slice(*settings["subset"][name]) for name in ("train", "validation", "test"))
    if settings["target"]["value"] == "sbox":
        classes = oracle.sbox_classes(metadata["plaintext"], metadata["key"], byte)
    else:
        classes = oracle.last_round_classes(metadata["ciphertext"], metadata["key"], byte)
    labels = classes[:, 0]
    if method == "shares":
        # The reference fixes this size at 100 points; the product lets validation choose it, as for every method.
        masks = metadata["masks"][train][:, [byte - 2, 15]]
        fits = [whole_key.shares(traces[train], labels[train], masks, points) for points in (10, 30, 100)]
    else:
        named_fits = whole_key.candidates(traces[train], labels[train], None)
        fits = [fit for name, fit in named_fits if name.startswith(PREFIXES[method])]
    best = max(fits, key=lambda fit: whole_key.information(fit(traces[validation]), labels[validation]))

    scores = np.take_along_axis(best(traces[test]), classes[test].astype(int), 1).astype(np.float32)
    rng = np.random.default_rng(0)
    sums = (scores[rng.permutation(len(scores))[:1500]].cumsum(0) for _ in range(ATTACK_COUNT))
    entropy = np.mean([(total[:, 1:] > total[:, :1]).sum(1) for total in sums], 0)
    return oracle.traces_to_key(np.arange(1, len(entropy) + 1), entropy)


if __name__ == "__main__":
    print(compute_traces_to_key(Path(sys.argv[2]), sys.argv[3], json.loads(sys.argv[4])))
