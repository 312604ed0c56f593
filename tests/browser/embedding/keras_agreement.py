"""Prints the error of the documented Keras snippet against the exported predictions. usage: DIRECTORY MODEL..."""

import json
import os
import runpy
import sys
from pathlib import Path

import h5py
import numpy as np

os.environ["KERAS_BACKEND"] = "jax"
directory = Path(sys.argv[1])
predict = runpy.run_path(str(directory / "snippet.py"))["predict"]
traces = h5py.File(directory / "traces.h5")["Attack_traces/traces"][:]

results = {}
for model in sys.argv[2:]:
    exported = np.load(directory / f"{model}.npy")
    recomputed = predict(str(directory / f"{model}.safetensors"), traces)
    results[model] = {
        "shapes": [exported.shape, recomputed.shape],
        "error": float(np.abs(np.log(exported / recomputed)).max()),
        "spread": float(np.log(exported).std(axis=0).mean()),
    }
print(json.dumps(results))
