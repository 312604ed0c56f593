"""SIMULATED chips that run AES. Each clock cycle adds one power pulse, whose amplitude depends on the bus value."""

from dataclasses import dataclass

import numpy as np
from aes import SBOX, Bytes, encrypt
from numpy.typing import NDArray

LEAK_GAIN, IDLE_GAIN = 1.7, 0.8
PULSE_NOISE, SAMPLE_NOISE, OFFSET_NOISE = 1.7, 0.8, 0.7
BLOCK_ROWS = 2_000
RECORD = np.dtype([(name, "u1", 16) for name in ("plaintext", "ciphertext", "key", "masks")])


@dataclass
class Chip:
    sample_count: int
    #: The data-independent signal, and each cycle's pulse. Both are longer than `sample_count`, to allow for shifts.
    baseline: NDArray[np.float32]
    pulses: NDArray[np.float32]
    #: For each leaking byte, the eight cycles that process it.
    cycles_by_byte: dict[int, NDArray[np.int64]]
    is_masked: bool = True

    def compute_shares(self, records: NDArray[np.void], byte: int) -> list[Bytes]:
        """As in ASCAD, bytes 0 and 1 have no per-byte mask, and mask 15 is common to all bytes."""
        output = SBOX[records["plaintext"][:, byte] ^ records["key"][:, byte]]
        if not self.is_masked:
            return [output]
        byte_mask = records["masks"][:, byte - 2] if byte >= 2 else np.zeros_like(output)
        common_mask = records["masks"][:, 15]
        return [byte_mask, output ^ byte_mask, common_mask, output ^ common_mask] * 2

    def simulate_traces(self, records: NDArray[np.void], rng: np.random.Generator, desync: int) -> NDArray[np.int8]:
        row_count, cycle_count = len(records), len(self.pulses)
        bus_values = rng.integers(256, size=(cycle_count, row_count), dtype=np.uint8)
        gains = np.full(cycle_count, IDLE_GAIN)
        for byte, byte_cycles in self.cycles_by_byte.items():
            for cycle, share in zip(byte_cycles, self.compute_shares(records, byte), strict=False):
                bus_values[cycle], gains[cycle] = share, LEAK_GAIN * (1 if self.is_masked else 3)
        bits = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0) - 0.5
        power_by_value = gains[:, None] * np.random.default_rng(0).normal(1, 0.1, (cycle_count, 8)) @ bits
        noise = rng.normal(0, PULSE_NOISE, (row_count, cycle_count))
        amplitudes = np.take_along_axis(power_by_value, bus_values, 1).T + noise
        extended_traces = amplitudes.astype(np.float32) @ self.pulses + self.baseline
        windows = np.lib.stride_tricks.sliding_window_view(extended_traces, self.sample_count, 1)
        traces = windows[np.arange(row_count), rng.integers(max(desync, 1), size=row_count)]
        traces += SAMPLE_NOISE * rng.standard_normal(traces.shape, np.float32)
        traces += rng.normal(0, OFFSET_NOISE, (row_count, 1))
        return traces.round().clip(-128, 127).astype(np.int8)

    def simulate_capture(
        self, row_count: int, key: Bytes, seed: int, desync: int = 0
    ) -> tuple[NDArray[np.int8], NDArray[np.void]]:
        rng = np.random.default_rng([seed, row_count])
        records: NDArray[np.void] = np.zeros(row_count, RECORD)
        records["plaintext"], records["masks"] = rng.integers(256, size=(2, row_count, 16))
        records["key"], records["ciphertext"] = key, encrypt(records["plaintext"], key)
        blocks = [records[start : start + BLOCK_ROWS] for start in range(0, row_count, BLOCK_ROWS)]
        return np.concatenate([self.simulate_traces(block, rng, desync) for block in blocks]), records


def make_gaussian_pulses(centres: NDArray[np.float64], width: float, sample_count: int) -> NDArray[np.float32]:
    distances = np.subtract.outer(centres, np.arange(sample_count)) / width
    # Truncate the tails: subnormal numbers would make the matrix product 100 times slower.
    return np.where(abs(distances) < 6, np.exp(-(distances**2) / 2), 0).astype(np.float32)


def create_one_byte_chip() -> Chip:
    """Models ASCAD's window on byte 2: a large clock signal, eight pulses of shares, and eight of unrelated data."""
    period, length = 25.7, 800
    cycles = np.random.default_rng(0).choice(np.arange(4, 26), 16, replace=False)
    clock = 35 * np.cos(np.arange(length, dtype=np.float32) * (2 * np.pi / period)) - 15
    return Chip(700, clock, make_gaussian_pulses(period * cycles, 8, length), {2: np.arange(8)})


def create_full_round_chip(sample_count: int = 4_800, is_masked: bool = True) -> Chip:
    """Processes the bytes in shuffled order between two idle intervals. The baseline is aperiodic, for alignment."""
    rng, period, length = np.random.default_rng(0), 12.3, sample_count + 120
    cycle_count = round(length / period)
    cycles_per_byte, idle_cycles = cycle_count // 20, cycle_count // 10
    pulses = make_gaussian_pulses(period * np.arange(cycle_count), 3, length)
    starts = idle_cycles + cycles_per_byte * rng.permutation(16)
    cycles_by_byte = {byte: start + rng.permutation(cycles_per_byte)[:8] for byte, start in enumerate(starts)}
    baseline = rng.uniform(25, 75, cycle_count).astype(np.float32) @ pulses - 40
    return Chip(sample_count, baseline, pulses, cycles_by_byte, is_masked)
