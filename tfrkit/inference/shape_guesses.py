"""Likely shapes for pixels that come with none. The right width makes each row like the next."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

_WIDEST = 6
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


def guesses(samples: Sequence[bytes], dtype: str | None = None) -> list[Guess]:
    """Every way to read these values, which are all one length, the likeliest first."""
    dtypes = [dtype] if dtype else [d for d in DTYPES if d != "int16" and plausible(samples, d)]
    found = [guess for dtype in dtypes for guess in _shapes(len(samples[0]), dtype)]
    return ranked(found, samples)


def ranked(found: Sequence[Guess], samples: Sequence[bytes]) -> list[Guess]:
    odd = {dtype: _oddness(samples, dtype) for dtype in {guess.dtype for guess in found}}

    def score(guess: Guess) -> float:
        rarity = 0.2 * abs(math.log2(guess.height / guess.width))
        rarity += 0.03 if guess.channels_first else 0
        rarity += _CHANNELS.get(guess.channels, 0.2) + odd[guess.dtype]
        return roughness(guess, samples) + rarity

    return sorted(found, key=score)


def _shapes(length: int, dtype: str) -> Iterator[Guess]:
    for channels in _CHANNELS:
        area, rest = divmod(length, channels * np.dtype(dtype).itemsize)
        for short in range(max(math.isqrt(area // _WIDEST), 2), math.isqrt(area) + 1):
            if not rest and not area % short:
                for sides in dict.fromkeys([(short, area // short), (area // short, short)]):
                    yield Guess(*sides, channels, dtype)
                    if channels == 3:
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


def _oddness(samples: Sequence[bytes], dtype: str) -> float:
    """Bytes of any other type seldom pass for sensible floats, or for small wide integers."""
    if dtype in ("uint8", "uint16", "int16"):
        return 0.1 * DTYPES.index(dtype)
    if not plausible(samples, dtype):
        return 10
    return {"float16": 0.25, "float64": -1.5, "int64": -1.5}.get(dtype, -1)


def roughness(guess: Guess, samples: Sequence[bytes]) -> float:
    """The mean step between neighbours, over the pixels' spread: 1.15 for noise."""
    steps = spread = 0.0
    top, left = max(guess.height // 2 - 48, 0), max(guess.width // 2 - 48, 0)
    with np.errstate(all="ignore"):
        for data in samples:
            middle = guess.pixels(data)[top : top + 96, left : left + 96].astype(float)
            middle = np.clip(np.nan_to_num(middle), -1e12, 1e12)
            for axis in (axis for axis in (0, 1) if middle.shape[axis] > 1):
                steps += np.abs(np.diff(middle, axis=axis)).mean()
                spread += middle.std()
    return steps / spread if spread else 0


def like_colours(guess: Guess, samples: Sequence[bytes]) -> bool:
    """Whether the first and last channels rise and fall together, as a photo's red and blue do."""
    pairs = [guess.pixels(data).reshape(-1, guess.channels)[:, [0, -1]].T for data in samples]
    together = [np.corrcoef(pair)[0, 1] for pair in pairs if pair.std(axis=1).all()]
    return bool(together and np.median(together) > 0.6)
