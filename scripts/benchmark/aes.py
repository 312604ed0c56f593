"""AES-128 on rows of bytes."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]


def xtime(values: Bytes) -> Bytes:
    return values << 1 ^ (values >> 7) * 0x1B


def make_sbox() -> Bytes:
    powers_of_three: Bytes = np.ones(255, np.uint8)
    for exponent in range(1, 255):
        powers_of_three[exponent] = powers_of_three[exponent - 1] ^ xtime(powers_of_three[exponent - 1])
    inverses: Bytes = np.zeros(256, np.uint8)
    inverses[powers_of_three] = powers_of_three[-np.arange(255)]
    return np.bitwise_xor.reduce([inverses << shift | inverses >> 8 - shift for shift in range(5)]) ^ 0x63


SBOX = make_sbox()


def encrypt(plaintexts: Bytes, key: Bytes) -> Bytes:
    round_key, round_constant = key.reshape(4, 4).copy(), np.uint8(1)
    columns = plaintexts.reshape(-1, 4, 4) ^ round_key
    for round_number in range(1, 11):
        round_key[0] ^= SBOX[np.roll(round_key[3], -1)]
        round_key[0, 0] ^= round_constant
        round_key, round_constant = np.bitwise_xor.accumulate(round_key), xtime(round_constant)
        columns = SBOX[columns.reshape(-1, 16)[:, np.arange(16) * 5 % 16]].reshape(-1, 4, 4)
        if round_number < 10:
            columns ^= xtime(columns ^ np.roll(columns, -1, 2)) ^ np.bitwise_xor.reduce(columns, 2, keepdims=True)
        columns ^= round_key
    return columns.reshape(-1, 16)
