"""Likely shapes for pixels that come with none. The right width makes each row like the next."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

_WIDEST, _RUNS, _RUN = 16, 256, 12
_CHANNELS = {1: 0.0, 3: 0.0, 2: 0.15, 4: 0.12}
"""How much rougher each count of channels is taken to be, for being rare."""
DTYPES = ("uint8", "float32", "uint16", "int16", "int32", "float16", "float64", "int64")


class Guess(NamedTuple):
    height: int
    width: int
    channels: int
    dtype: str
    channels_first: bool = False

    def pixels(self, data: bytes) -> np.ndarray:
        values = np.frombuffer(data, self.dtype)
        if self.channels_first:
            return values.reshape(self.channels, self.height, self.width).transpose(1, 2, 0)
        return values.reshape(self[:3])


def shapes_for(samples: Sequence[bytes], dtype: str | None = None) -> list[Guess]:
    """Every way to read these values, which are all one length."""
    dtypes = [dtype] if dtype else [name for name in DTYPES if plausible(samples, name)]
    if "int16" in dtypes and not dtype and not _is_signed(samples):
        dtypes.remove("int16")
    return [guess for dtype in dtypes for guess in _shapes(len(samples[0]), dtype)]


def ranked(found: Sequence[Guess], samples: Sequence[bytes]) -> list[Guess]:
    odd = {dtype: _oddness(samples, dtype) for dtype in {guess.dtype for guess in found}}
    roughness = roughness_in(samples)

    def score(guess: Guess) -> float:
        rarity = 0.1 * abs(math.log2(guess.height / guess.width))
        rarity += 0.03 if guess.channels_first else 0
        rarity += _CHANNELS.get(guess.channels, 0.2) + odd[guess.dtype]
        return math.log(roughness(guess)) + rarity

    return sorted(found, key=score)


def _shapes(length: int, dtype: str) -> Iterator[Guess]:
    for channels in _CHANNELS:
        area, rest = divmod(length, channels * np.dtype(dtype).itemsize)
        for short in range(max(math.isqrt(area // _WIDEST), 2), math.isqrt(area) + 1):
            if not rest and not area % short:
                for sides in dict.fromkeys([(short, area // short), (area // short, short)]):
                    yield Guess(*sides, channels, dtype)
                    if channels > 1:
                        yield Guess(*sides, channels, dtype, True)


def plausible(samples: Sequence[bytes], dtype: str) -> bool:
    """Whether the bytes, read as `dtype`, are numbers that an image might hold."""
    if len(samples[0]) % (size := np.dtype(dtype).itemsize):
        return False
    if size == 1 or dtype in ("uint16", "int16"):
        return True
    with np.errstate(all="ignore"):
        values = np.concatenate([np.frombuffer(data[: 2**18], dtype) for data in samples])
        sizes = np.abs(values[values != 0].astype(float))
    least, most = (1e-4, 300) if dtype == "float16" else (1e-7, 1e6)
    return bool(sizes.size and np.mean((sizes >= least) & (sizes <= most)) > 0.995)


def _is_signed(samples: Sequence[bytes]) -> bool:
    """Of 16-bit numbers. Read as uint16, a step across zero is a huge one."""
    start = b"".join(data[: 2**16] for data in samples)
    signed, unsigned = (np.diff(np.frombuffer(start, x).astype(int)) for x in ("int16", "uint16"))
    return bool(np.abs(signed).sum() < 0.9 * np.abs(unsigned).sum())


def _oddness(samples: Sequence[bytes], dtype: str) -> float:
    """Bytes of any other type seldom pass for sensible floats, or for small wide integers."""
    if dtype == "uint8":
        return 0
    if dtype in ("uint16", "int16"):
        return 0.1 if (dtype == "int16") == _is_signed(samples) else 0.5
    if not plausible(samples, dtype):
        return 10
    return {"float16": 0, "float64": -1.5, "int64": -1.5}.get(dtype, -1)


def roughness_in(samples: Sequence[bytes]) -> Callable[[Guess], float]:
    """Return a measure: the mean step between neighbours, over their spread. Noise has 1.15."""
    joined = b"".join(samples)

    @cache
    def taken(dtype: str, shift: int) -> np.ndarray:
        """Runs of values from all over each sample."""
        values = np.frombuffer(joined, dtype).reshape(len(samples), -1)
        runs = values.shape[1] // _RUN
        starts = _RUN * np.linspace(0, runs - 1, min(runs, _RUNS) or 1, dtype=int)
        values = values.take((starts[:, None] + np.arange(_RUN) + shift) % values.shape[1], axis=1)
        if dtype not in ("uint8", "uint16", "int16"):
            with np.errstate(all="ignore"):
                values = np.clip(np.nan_to_num(values.astype(float)), -1e12, 1e12)
        return values.astype(np.float32)

    spread = cache(lambda dtype: taken(dtype, 0).std(axis=1).mean() or 1)  # Within each channel.

    @cache
    def steps(dtype: str, shift: int) -> np.ndarray:
        sizes = np.abs(taken(dtype, shift) - taken(dtype, 0))
        return sizes.mean(axis=0).mean(axis=0) / spread(dtype)

    def roughness(guess: Guess) -> float:
        column = 1 if guess.channels_first else guess.channels
        right, below = steps(guess.dtype, column), steps(guess.dtype, column * guess.width)
        # Channels that are taken for columns make most steps small, but not every third or fourth.
        across = max(right.reshape(-1, period).mean(axis=0).max() for period in (3, 4))
        return math.sqrt((across + 0.01) * (below.mean() + 0.01))

    return roughness


def outdoing(stated: Guess, rivals: Sequence[Guess], samples: Sequence[bytes]) -> list[Guess]:
    """Return the rivals that are clearly smoother. Few pixels need a wider margin."""
    roughness = roughness_in(samples)
    count = len(set(samples)) * min(stated.height * stated.width, _RUNS * _RUN)
    limit = roughness(stated) * (0.94 - 2 / math.sqrt(count))
    return [rival for rival in rivals if roughness(rival) < limit]
