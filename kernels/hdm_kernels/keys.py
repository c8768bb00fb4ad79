"""Random bits as a pure function of a key, so that no draw depends on batches, threads or the order of calls."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Keys

UNIT_STEP = np.uint32(0x9E3779B9)


def derive(keys: Keys, salt: NDArray | int) -> Keys:
    """Return keys that are independent for each (key, salt); this is the SplitMix64 generator."""
    bits = keys + (np.atleast_1d(salt).astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def scramble(bits: Any) -> Any:
    """Mix 32 bits, which vectorises where 64 do not (MurmurHash3's finaliser). Kernels compile this function too."""
    bits = np.uint32((bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    bits = np.uint32((bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(bits ^ (bits >> np.uint32(16)))


def dropout_threshold(rate: float) -> np.uint32:
    return np.uint32(int(rate * 2**32))


def kept(rate: float, keys: Keys, units: int) -> NDArray:
    """Return which units (len(keys), units) dropout keeps."""
    counters = keys.astype(np.uint32)[:, None] + np.arange(units, dtype=np.uint32) * UNIT_STEP
    return scramble(counters) >= dropout_threshold(rate)
