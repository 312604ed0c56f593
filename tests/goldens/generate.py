"""Writes keras.json: Keras's outputs for each model, on inputs that a test can regenerate.

Run it with the project's Python: `. scripts/env && python tests/goldens/generate.py`.
"""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeAlias

os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]

BATCH_SIZE = 8
ROW_COUNT = 21
LEARNING_RATE = 1e-3
# A larger array is subsampled to about this many evenly spaced values.
SUBSAMPLE_SIZE = 32


@dataclass(frozen=True)
class Case:
    model: str
    samples: int
    classes: int
    optimizer: str


CASES = [
    Case("v1", 700, 256, "adam"),
    Case("v2", 51, 9, "rmsprop"),
    Case("jitter", 471, 256, "adam"),
]


def generate_bytes(count: int, seed: int) -> NDArray[np.uint32]:
    """Returns `count` bytes from an integer hash that keras.rs also implements, so that no input is stored."""
    hashes = (np.arange(count, dtype=np.uint32) + np.uint32(seed << 20)) * np.uint32(0x9E3779B1)
    hashes = (hashes ^ (hashes >> np.uint32(15))) * np.uint32(0x85EBCA6B)
    return (hashes >> np.uint32(24)).astype(np.uint32)


def build_model(case: Case) -> keras.Model:
    layers = [keras.Input((case.samples, 1))]
    blocks, hidden_sizes = [(4, 1, 2)], [10] * (2 if case.model == "v1" else 3)
    if case.model == "jitter":
        layers.append(keras.layers.AveragePooling1D(2))
        blocks, hidden_sizes = [(64, 25, 25), (128, 3, 4)], [20] * 3
    for filters, width, pool in blocks:
        layers.append(keras.layers.Conv1D(filters, width, padding="same", activation="selu"))
        layers += [keras.layers.BatchNormalization(), keras.layers.AveragePooling1D(pool)]
    layers.append(keras.layers.Flatten())
    layers += [keras.layers.Dense(units, activation="selu") for units in hidden_sizes]
    return keras.Sequential([*layers, keras.layers.Dense(case.classes)])


def scale_traces(case: Case, traces: NDArray[np.float64]) -> Floats:
    if case.model == "jitter":
        inputs = (traces - traces.mean(1, keepdims=True)) / traces.std(1, keepdims=True)
    else:
        inputs = (traces - traces.min(0)) / np.ptp(traces, axis=0)
    return np.asarray(inputs[..., None], dtype=np.float32)


def subsample_array(array: Floats) -> dict[str, object]:
    # An odd stride samples more than one column.
    stride = (array.size // SUBSAMPLE_SIZE) | 1
    stride += 2 * (stride % 5 == 0)
    return {"stride": stride, "values": [float(f"{value:.7g}") for value in array.ravel()[::stride]]}


def compute_golden(case: Case) -> dict[str, object]:
    traces = generate_bytes(ROW_COUNT * case.samples, 0).reshape(ROW_COUNT, -1).astype(np.float64)
    inputs, labels = scale_traces(case, traces), (generate_bytes(ROW_COUNT, 1) % case.classes).astype(np.int32)
    model = build_model(case)
    weight_ranges = []
    for seed, variable in enumerate(model.weights, start=2):
        shape = tuple(variable.shape)
        centre = 1.0 if variable.name in ("gamma", "moving_variance") else 0.0
        half_range = float(np.float32(np.sqrt(3 / np.prod(shape[:-1])))) if variable.name == "kernel" else 0.4
        if seed == 3:
            # The first bias. Batch norm cancels it in a channel that is never negative, and the
            # optimiser's updates then depend only on rounding errors.
            centre, half_range = -0.3, 0.2
        uniform = (generate_bytes(int(np.prod(shape)), seed).astype(np.float32) - 127.5) / 128
        variable.assign((np.float32(centre) + np.float32(half_range) * uniform).reshape(shape))
        weight_ranges.append({"shape": shape, "centre": centre, "spread": half_range})
    initial_weights = model.get_weights()
    predictions = keras.ops.log_softmax(model(inputs, training=False)).numpy()

    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    with tf.GradientTape() as tape:
        first_loss = loss(labels[:BATCH_SIZE], model(inputs[:BATCH_SIZE], training=True))
    gradients_by_path = {
        variable.path: gradient.numpy()
        for variable, gradient in zip(
            model.trainable_weights, tape.gradient(first_loss, model.trainable_weights), strict=True
        )
    }

    model.set_weights(initial_weights)
    optimizer = {"adam": keras.optimizers.Adam, "rmsprop": keras.optimizers.RMSprop}[case.optimizer]
    model.compile(optimizer(LEARNING_RATE), loss, run_eagerly=True)
    history = model.fit(inputs, labels, batch_size=BATCH_SIZE, shuffle=False, verbose=0)
    parameters = [
        {
            **weight_range,
            "gradient": subsample_array(gradients_by_path.get(variable.path, np.zeros_like(initial_value))),
            "change": subsample_array(variable.numpy() - initial_value),
        }
        for weight_range, variable, initial_value in zip(weight_ranges, model.weights, initial_weights, strict=True)
    ]
    return {
        **asdict(case),
        "rows": ROW_COUNT,
        "batch_size": BATCH_SIZE,
        "learning_rate": LEARNING_RATE,
        "predictions": subsample_array(predictions),
        "first_loss": float(first_loss),
        "loss": history.history["loss"][0],
        "parameters": parameters,
    }


def main() -> None:
    lines = ",\n".join(json.dumps(compute_golden(case), separators=(",", ":")) for case in CASES)
    Path(__file__).with_name("keras.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
