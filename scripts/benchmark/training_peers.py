"""Times one epoch (45,000 x 700, batch 50) in a peer, as JSON. usage: training_peers.py jax|keras|torch|jax-jitter

The model is Model_v1, except for jax-jitter, which times the jitter model.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from timing import measure_min_seconds

BATCH_SIZE, STEP_COUNT, SAMPLE_COUNT = 50, 900, 700
rng = np.random.default_rng(0)
traces = rng.random((STEP_COUNT * BATCH_SIZE, SAMPLE_COUNT), np.float32)
labels = rng.integers(256, size=STEP_COUNT * BATCH_SIZE)


def init_weights(*shape: int) -> Any:
    return rng.normal(0, 0.05, shape).astype(np.float32)


def time_jax_epoch(
    apply_stem: Callable[[Any, Any], Any], stem_weights: Any, widths: list[int], step_count: int = STEP_COUNT
) -> float:
    """Times `step_count` steps of the stem and dense layers as one compiled scan, and extrapolates to an epoch."""
    import jax
    import optax

    optimiser = optax.adam(5e-3)

    def compute_loss(weights: Any, inputs: Any, targets: Any) -> Any:
        hidden = apply_stem(weights["stem"], inputs).reshape(BATCH_SIZE, -1)
        for layer_index, (kernel, bias) in enumerate(weights["dense"]):
            hidden = (jax.nn.selu(hidden) if layer_index else hidden) @ kernel + bias
        return optax.softmax_cross_entropy_with_integer_labels(hidden, targets).mean()

    def train_step(carry: Any, batch: Any) -> Any:
        weights, optimiser_state = carry
        updates, optimiser_state = optimiser.update(jax.grad(compute_loss)(weights, *batch), optimiser_state)
        return (optax.apply_updates(weights, updates), optimiser_state), None

    dense = [(init_weights(inputs, outputs), init_weights(outputs)) for inputs, outputs in pairwise(widths)]
    params = jax.device_put({"stem": stem_weights, "dense": dense})
    shape = (STEP_COUNT, BATCH_SIZE)
    batches = jax.device_put((traces.reshape(*shape, SAMPLE_COUNT)[:step_count], labels.reshape(shape)[:step_count]))
    scan = jax.jit(partial(jax.lax.scan, train_step))
    seconds = measure_min_seconds(lambda: jax.block_until_ready(scan((params, optimiser.init(params)), batches)))
    return seconds * STEP_COUNT / step_count


def time_jax() -> dict[str, float]:
    """Times both channels-first and channels-last layouts, since the faster one depends on the device."""
    import jax
    import jax.numpy as jnp

    def apply_stem(channels_first: bool, weights: Any, inputs: Any) -> Any:
        kernel, bias, gamma, beta = (part[:, None] if channels_first else part for part in weights)
        axes = (0, 2) if channels_first else (0, 1)
        activations = jax.nn.selu(jnp.expand_dims(inputs, 1 if channels_first else 2) * kernel + bias)
        gain = gamma * jax.lax.rsqrt(activations.var(axes, keepdims=True) + 1e-3)
        mean = activations.mean(axes, keepdims=True)
        if channels_first:
            return (0.5 * (activations[:, :, ::2] + activations[:, :, 1::2]) - mean) * gain + beta
        return ((activations - mean) * gain + beta).reshape(BATCH_SIZE, -1, 2, 4).mean(2)

    weights, widths = list(init_weights(4, 4)), [2 * SAMPLE_COUNT, 10, 10, 256]
    times = [time_jax_epoch(partial(apply_stem, channels_first), weights, widths) for channels_first in (False, True)]
    return {jax.default_backend(): min(times)}


def time_jax_jitter() -> dict[str, float]:
    """Each convolution is one matrix product, which on a CPU is far faster than JAX's own convolution."""
    import jax
    import jax.numpy as jnp

    def average_pool(values: Any, size: int) -> Any:
        group_count = values.shape[1] // size
        return values[:, : group_count * size].reshape(BATCH_SIZE, group_count, size, -1).mean(2)

    def apply_block(weights: Any, inputs: Any, taps: int, pool: int) -> Any:
        kernel, bias, gamma, beta = weights
        padded = jnp.pad(inputs, [(0, 0), (taps // 2, taps // 2), (0, 0)])
        patches = jnp.concatenate([padded[:, tap : tap + inputs.shape[1]] for tap in range(taps)], axis=2)
        activations = jax.nn.selu(patches @ kernel + bias)
        gain = gamma * jax.lax.rsqrt(activations.var((0, 1)) + 1e-3)
        return (average_pool(activations, pool) - activations.mean((0, 1))) * gain + beta

    def apply_stem(weights: Any, inputs: Any) -> Any:
        hidden = apply_block(weights[0], average_pool(inputs, 2), taps=25, pool=25)
        return apply_block(weights[1], hidden, taps=3, pool=4)

    weights = [[init_weights(25, 64), *init_weights(3, 64)], [init_weights(3 * 64, 128), *init_weights(3, 128)]]
    return {jax.default_backend(): time_jax_epoch(apply_stem, weights, [3 * 128, 20, 20, 20, 256], STEP_COUNT // 10)}


def time_keras() -> dict[str, float]:
    import keras

    layers = keras.layers
    stem = [layers.Conv1D(4, 1, activation="selu"), layers.BatchNormalization(), layers.AveragePooling1D(2)]
    head = [layers.Flatten(), layers.Dense(10, "selu"), layers.Dense(10, "selu"), layers.Dense(256, "softmax")]
    model = keras.Sequential([keras.Input((SAMPLE_COUNT, 1)), *stem, *head])
    model.compile(keras.optimizers.Adam(5e-3), "sparse_categorical_crossentropy")
    return {"cpu": measure_min_seconds(lambda: model.fit(traces[:, :, None], labels, batch_size=BATCH_SIZE, verbose=0))}


def time_torch() -> dict[str, float]:
    """One step is captured as a CUDA graph, and replayed for each batch."""
    import torch

    nn = torch.nn
    stem = [nn.Conv1d(1, 4, 1), nn.SELU(), nn.BatchNorm1d(4), nn.AvgPool1d(2), nn.Flatten()]
    head = [nn.Linear(2 * SAMPLE_COUNT, 10), nn.SELU(), nn.Linear(10, 10), nn.SELU(), nn.Linear(10, 256)]
    model = nn.Sequential(*stem, *head).cuda()
    optimiser = torch.optim.Adam(model.parameters(), 5e-3, fused=True, capturable=True)
    all_inputs = torch.from_numpy(traces).cuda().view(STEP_COUNT, BATCH_SIZE, 1, SAMPLE_COUNT)
    all_targets = torch.from_numpy(labels).cuda().view(STEP_COUNT, BATCH_SIZE)
    inputs, targets = all_inputs[0].clone(), all_targets[0].clone()

    def train_step() -> None:
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(inputs), targets).backward()
        optimiser.step()

    def train_epoch() -> None:
        for batch_inputs, batch_targets in zip(all_inputs, all_targets, strict=True):
            inputs.copy_(batch_inputs)
            targets.copy_(batch_targets)
            graph.replay()
        torch.cuda.synchronize()

    # Graph capture requires warm-up steps on a side stream.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            train_step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        train_step()
    return {"gpu": measure_min_seconds(train_epoch)}


if __name__ == "__main__":
    peers = {"jax": time_jax, "jax-jitter": time_jax_jitter, "keras": time_keras, "torch": time_torch}
    print(json.dumps(peers[sys.argv[1]]()))
