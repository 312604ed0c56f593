"""Writes one simulated capture in the file and directory layouts that the drag-and-drop tests use."""

import importlib
from pathlib import Path

import numpy as np

capture = importlib.import_module("capture")


def write(root: Path) -> None:
    clean = capture.simulate()
    traces, plaintexts, key = clean.traces, clean.plaintexts, clean.keys[0]

    def save_case(case: str, arrays: dict[str, np.ndarray]) -> Path:
        for name, values in arrays.items():
            (root / case / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(root / case / name, values)
        return root / case

    metadata = {"plaintext": plaintexts, "key": key}
    save_case("loose", metadata | {"traces": traces})
    save_case("fewer", {"traces": traces[:400], "plaintext": plaintexts[:400]})
    save_case("wrong-key", {"key": key ^ 1})
    as_wide_as_predictions = np.tile(traces, 7)[:, :256].astype("f4")
    save_case("named-like-predictions", metadata | {"traces_epoch1": as_wide_as_predictions})
    save_case("logits", {"out": np.random.default_rng(0).normal(size=(len(traces), 9))})

    sets = {"train": slice(600), "test": slice(600, None)}
    per_trace = {"traces": traces, "plaintext": plaintexts, "key": clean.keys}
    nested = {
        f"run/{set_name}/{name}": values[rows] for set_name, rows in sets.items() for name, values in per_trace.items()
    }
    save_case("folders", nested)
    save_case("numbered", metadata | {f"run/trace_{row}": trace for row, trace in enumerate(traces)})
    save_case("gaps", metadata | {f"trace_{row}": trace for row, trace in enumerate(traces) if row not in (3, 500)})
    traces.astype("<f4").tofile(save_case("raw", metadata) / "run.bin")
