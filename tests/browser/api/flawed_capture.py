"""Writes a simulated capture with NaN and duplicate rows, and predictions. usage: FIXTURES OUTPUT_DIRECTORY"""

import importlib
import sys
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, sys.argv[1])
capture: Any = importlib.import_module("capture")

output_directory, clean, rng = Path(sys.argv[2]), capture.simulate(), np.random.default_rng(1)
traces = clean.traces.astype("f4")
traces[603] = np.nan
hamming_weights = np.bitwise_count(clean.labels)
# Every other row repeats the first, and these predictions are correct only for that row.
repeated_plaintexts = clean.plaintexts.copy()
repeated_plaintexts[::2] = repeated_plaintexts[0]
biased_predictions = rng.dirichlet(np.ones(9), len(hamming_weights))
biased_predictions[::2] = 0.01 + 0.91 * np.eye(9)[hamming_weights[0]]
arrays = {"traces": traces, "plaintext": clean.plaintexts, "key": capture.KEY}
for name, array in (arrays | {"plaintext-repeated": repeated_plaintexts, "lucky": biased_predictions}).items():
    np.save(output_directory / name, array)
