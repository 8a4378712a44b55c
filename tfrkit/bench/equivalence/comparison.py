"""What `compare` returns, as text and as a picture."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from tfrkit._util.errors import counted, printable, times
from tfrkit._util.markup import lines_and_images
from tfrkit.bench.digests import Example, is_numeric
from tfrkit.bench.equivalence.pairing import difference
from tfrkit.bench.equivalence.side_by_side import IF_ENDLESS
from tfrkit.views import pixels
from tfrkit.views.canvas import as_png
from tfrkit.views.sheet import Sheet, SheetRow


@dataclass(frozen=True, repr=False)
class Comparison:
    """It is true if the examples are the same. In a notebook it shows one that differs.

    Attributes:
        matched: how many examples both have, within the tolerance.
        changed: how many both have in a form that can be recognised, but with other values.
        missing: how many more are in `a`. Those of `b` are `extra`.
        largest_difference: between the values of two examples that matched.
        example: by "a" and "b", the entries of one that is changed, or else missing and extra.
        notes: further sentences, such as that a pipeline was not read to its end.
        distinct: whether all the copies of an example count as one.
    """

    matched: int
    changed: int
    missing: int
    extra: int
    largest_difference: float
    example: dict[str, dict[str, np.ndarray]]
    notes: list[str]
    distinct: bool = False
    _unended: str = ""

    @property
    def same(self) -> bool:
        return not (self.changed or self.missing or self.extra)

    def __bool__(self) -> bool:
        return self.same

    def __repr__(self) -> str:
        examples = counted(self.matched, "distinct example" if self.distinct else "example")
        if self._unended:
            headline = f"{self._unended} goes on long after the other has ended. {IF_ENDLESS}"
        elif not self.same:
            headline = (
                f"The examples differ: {self.matched:,} match, {self.changed:,} changed, "
                f"{self.missing:,} missing from b, {self.extra:,} extra in b."
            )
        elif self.largest_difference:
            gap = self.largest_difference
            headline = f"The same {examples}. Values differ by at most {gap:.2g}."
        else:
            headline = f"The same {examples}, with equal values."
        return "\n".join(map(printable, [headline, *self.notes]))

    def _repr_html_(self) -> str:
        figure = self._figure()
        return lines_and_images(repr(self), [as_png(figure)] if figure else [])

    def _figure(self) -> Figure | None:
        """Draw the example's largest image on each side, if it has any."""
        images = {}
        for side, entries in self.example.items():
            if found := list(filter(_is_image, entries.values())):
                largest = np.atleast_3d(max(found, key=np.size)).astype(np.float64)
                images[side] = np.nan_to_num(largest, posinf=0, neginf=0)
        if not images:
            return None
        low = min(image.min() for image in images.values())
        high = max(image.max() for image in images.values())
        pictures = {side: (image - low) / (high - low or 1) for side, image in images.items()}
        notes = [f"Black is {low:.3g}, and white {high:.3g}."]
        if self.changed and len(images) == 2 and images["a"].shape == images["b"].shape:
            gaps = np.abs(images["a"] - images["b"])
            pictures["difference"] = gaps / (gaps.max() or 1)
            notes.append(f"The largest difference, {gaps.max():.2g}, is drawn as white.")
        row = SheetRow([""], list(map(pixels.drawable, pictures.values())), [[x] for x in pictures])
        return Sheet("A changed example" if self.changed else "Unmatched examples", [row], *notes)


def _is_image(values: np.ndarray) -> bool:
    is_real = values.dtype.kind in "biuf" and values.size > 0
    return is_real and values.ndim in (2, 3) and np.atleast_3d(values).shape[2] <= 4


def describe_example(example: Example) -> str:
    return "; ".join(f"{name} is {_describe(x)}" for name, x in example.entries.items())


def describe_change(a: Example, b: Example, tolerance: float) -> str:
    changes = []
    for name in dict.fromkeys([*a.entries, *b.entries]):
        if name not in a.entries or name not in b.entries:
            changes.append(f"{name} is only in {'a' if name in a.entries else 'b'}")
            continue
        one, other = a.entries[name], b.entries[name]
        if (gap := difference(one, other)) > tolerance:
            change = f"{name} is {_describe(one)} in a, and {_describe(other)} in b"
            if one.size > 1 and gap < np.inf:
                change += f", with differences of up to {gap:.2g}"
            changes.append(change)
    return "; ".join(changes)


def _describe(values: np.ndarray) -> str:
    if values.size <= 4:
        text = str(values.tolist() if values.dtype == object else values)
        return text if len(text) <= 60 else f"{text[:60]}…"
    if not is_numeric(values):
        return f"{times(values.shape)} texts"
    ends = f"from {values.min().item():.4g} to {values.max().item():.4g}"
    return f"{times(values.shape)} {values.dtype.name} {ends}"
