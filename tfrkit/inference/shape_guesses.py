"""Likely shapes for pixels that come with none. The right width makes each row like the next."""

import math
from collections.abc import Iterator, Sequence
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

    def score(guess: Guess) -> float:
        rarity = 0.1 * abs(math.log2(guess.height / guess.width))
        rarity += 0.03 if guess.channels_first else 0
        rarity += _CHANNELS.get(guess.channels, 0.2) + odd[guess.dtype]
        return math.log(roughness(guess, samples) + 0.01) + rarity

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


def roughness(guess: Guess, samples: Sequence[bytes]) -> float:
    """The mean step between neighbours, over the pixels' spread: 1.15 for noise."""
    runs = guess.height * guess.width * guess.channels // _RUN
    starts = _RUN * np.linspace(0, runs - 1, min(runs, _RUNS) or 1, dtype=int)
    column = 1 if guess.channels_first else guess.channels
    places = np.add.outer([0, column, column * guess.width], np.add.outer(starts, range(_RUN)))
    taken = [np.frombuffer(data, guess.dtype).take(places, mode="wrap") for data in samples]
    with np.errstate(all="ignore"):
        values = np.clip(np.nan_to_num(np.array(taken, np.float32)), -1e12, 1e12)
    here, right, below = values.swapaxes(0, 1)
    if not (spread := here.std(axis=1).mean()):  # Within each channel.
        return 0
    # Channels that are taken for columns make most steps small, but not every third or fourth.
    steps = np.abs(right - here).mean(axis=(0, 1))
    across = max(steps.reshape(-1, period).mean(axis=0).max() for period in (3, 4))
    return math.sqrt((across / spread + 0.01) * (np.abs(below - here).mean() / spread + 0.01))


def is_outdone(stated: Guess, rivals: Sequence[Guess], samples: Sequence[bytes]) -> bool:
    """Whether another reading is clearly smoother. Few pixels need a wider margin."""
    count = len(set(samples)) * min(stated.height * stated.width, _RUNS * _RUN)
    limit = roughness(stated, samples) * (0.94 - 2 / math.sqrt(count))
    return any(roughness(rival, samples) < limit for rival in rivals)
