"""Writes one of the benchmark's SIMULATED inputs into a directory. usage: data.py KIND ROWS KEY DIRECTORY"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from aes import SBOX, Bytes
from chips import RECORD, create_full_round_chip, create_one_byte_chip
from numpy.lib.recfunctions import repack_fields
from numpy.typing import NDArray
from scipy.io import savemat

TEXT_FIELDS = ["plaintext", "ciphertext"]


def write_ascad(directory: Path, row_count: int, key: Bytes, desync: int = 0) -> None:
    with h5py.File(directory / "simulated.h5", "w") as file:
        for name, count in ("Profiling_traces", row_count * 5 // 6), ("Attack_traces", row_count // 6):
            group = file.create_group(name)
            traces, records = create_one_byte_chip().simulate_capture(count, key, 0, desync)
            group["traces"], group["metadata"] = traces, records
            group["labels"] = SBOX[records["plaintext"][:, 2] ^ key[2]].astype(np.int64)


def write_raw(
    directory: Path, row_count: int, key: Bytes, extra_fields: list[str], seed: int = 0, desync: int = 0
) -> None:
    traces, records = create_full_round_chip().simulate_capture(row_count, key, seed, desync)
    with h5py.File(directory / "simulated.h5", "w") as file:
        file["traces"], file["metadata"] = traces, repack_fields(records[TEXT_FIELDS + extra_fields])


def simulate_unmasked(row_count: int, sample_count: int, key: Bytes) -> tuple[NDArray[np.float64], NDArray[np.void]]:
    """Returns the traces in volts, as oscilloscopes export them."""
    traces, records = create_full_round_chip(sample_count, is_masked=False).simulate_capture(row_count, key, 0)
    return traces / 256, records


def save_texts(directory: Path, records: NDArray[np.void]) -> None:
    for name in TEXT_FIELDS:
        np.save(directory / name, records[name])


def write_keyless(directory: Path, row_count: int, key: Bytes) -> None:
    traces, records = simulate_unmasked(row_count, 5_000, key)
    np.save(directory / "traces", traces)
    save_texts(directory, records)


def write_csv(directory: Path, row_count: int, key: Bytes) -> None:
    traces, records = simulate_unmasked(row_count, 1_000, key)
    row_format = ",".join(["%s"] * 3 + ["%.5f"] * 1_000) + "\n"
    with (directory / "simulated.csv").open("w") as file:
        print(*TEXT_FIELDS, "key", *(f"sample{index}" for index in range(1_000)), sep=",", file=file)
        for trace, record in zip(traces, records, strict=True):
            hex_blocks = (record[name].tobytes().hex() for name in [*TEXT_FIELDS, "key"])
            file.write(row_format % (*hex_blocks, *trace.tolist()))


def write_matlab(directory: Path, row_count: int, key: Bytes) -> None:
    traces, records = simulate_unmasked(row_count, 1_000, key)
    fields = {"traces": traces, "key": key} | {name: records[name] for name in TEXT_FIELDS}
    savemat(directory / "simulated.mat", fields, do_compression=True)


def write_file_per_trace(directory: Path, row_count: int, key: Bytes) -> None:
    traces, records = simulate_unmasked(row_count, 1_000, key)
    for row, trace in enumerate(traces):
        np.save(directory / f"trace_{row}", trace.astype(np.float32))
    save_texts(directory, records)
    np.save(directory / "key", key)


def write_records(group: h5py.Group, row_count: int, key: Bytes) -> None:
    records: NDArray[np.void] = np.zeros(row_count, RECORD)
    records["plaintext"], records["key"] = np.random.default_rng(row_count).integers(256, size=(row_count, 16)), key
    group["metadata"] = repack_fields(records[["plaintext", "key"]])


def write_noise(directory: Path, row_count: int, key: Bytes) -> None:
    """Writes noise with the dimensions of ASCAD's variable-key file."""
    with h5py.File(directory / "simulated.h5", "w") as file:
        for name, count in ("Profiling_traces", row_count * 2 // 3), ("Attack_traces", row_count // 3):
            write_records(file.create_group(name), count, key)
            file[name]["traces"] = np.random.default_rng([1, count]).integers(-30, 30, (count, 1_400), np.int8)


def write_sparse(directory: Path, row_count: int, key: Bytes) -> None:
    """Writes a sparse file with the dimensions of ASCAD's raw file."""
    with h5py.File(directory / "simulated.h5", "w") as file:
        write_records(file, row_count, key)
        file.create_dataset("traces", (row_count, 100_000), "i1", fill_time="never")[-1] = 1


def write_predictions(directory: Path, row_count: int, _key: Bytes) -> None:
    """Writes raw arrays for 100 attacks on half of the rows each. The predictions are independent of the key."""
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 0.2, (row_count, 256))
    (logits - np.log(np.exp(logits).sum(1, keepdims=True))).astype("<f4").tofile(directory / "logProbabilities")
    rng.integers(256, size=(row_count, 16), dtype=np.uint8).tofile(directory / "plaintexts")
    np.array([rng.permutation(row_count)[: row_count // 2] for _ in range(100)], "<u4").tofile(directory / "orders")


WRITERS: dict[str, Callable[[Path, int, Bytes], None]] = {
    "ascad": write_ascad,
    "ascad-shifted": partial(write_ascad, desync=50),
    "raw": partial(write_raw, extra_fields=["key", "masks"]),
    "raw-without-masks": partial(write_raw, extra_fields=["key"]),
    "raw-shifted": partial(write_raw, extra_fields=["key", "masks"], desync=100),
    "raw-without-key": partial(write_raw, extra_fields=[], seed=1),
    "keyless": write_keyless,
    "csv": write_csv,
    "matlab": write_matlab,
    "file-a-trace": write_file_per_trace,
    "noise": write_noise,
    "sparse": write_sparse,
    "predictions": write_predictions,
}

if __name__ == "__main__":
    kind, row_count, key, directory = sys.argv[1:]
    WRITERS[kind](Path(directory), int(row_count), np.frombuffer(bytes.fromhex(key), np.uint8))
