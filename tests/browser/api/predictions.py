"""Writes synthetic Hamming weight predictions: noise for two epochs, then accurate. usage: OUTPUT_DIRECTORY"""

import importlib
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2] / "fixtures"))
SBOX = importlib.import_module("capture").SBOX

output_directory, rng = Path(sys.argv[1]), np.random.default_rng(0)
key = rng.integers(256, size=16, dtype=np.uint8)
inputs = rng.integers(len(SBOX), size=(400, 16), dtype=np.uint8)
labels = np.bitwise_count(SBOX[inputs[:, 2]])
logits = rng.normal(size=(6, 400, 9)) + np.multiply.outer([0, 0, 6, 6, 6, 6], np.eye(9)[labels])
probabilities = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
arrays = {"plaintext": inputs ^ key, "key": key, "epochs": probabilities, "last-log": np.log(probabilities[-1])}
for name, array in (arrays | {"logits": logits[-1]}).items():
    np.save(output_directory / name, array)
