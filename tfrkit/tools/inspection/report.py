"""`inspect`, and the report that it returns."""

import os
from typing import Any

from tfrkit._inference.candidates import Inference, infer
from tfrkit._inference.contents import Contents
from tfrkit._inference.split_tallies import SplitTallies
from tfrkit._inference.survey import Survey
from tfrkit._records.paths import Source, find_files
from tfrkit._records.problems import Place
from tfrkit._records.split_files import splits_among, with_split_folders
from tfrkit._util.errors import Error, located, whole_number
from tfrkit._util.progress import progress_bar
from tfrkit.layouts import Layout
from tfrkit.layouts.resize_checks import check_resizing
from tfrkit.layouts.text_form import layout_or_hint
from tfrkit.tools.inspection import display, evidence, sections
from tfrkit.tools.inspection.annotation_pass import AnnotationCounts, check_annotations
from tfrkit.tools.inspection.facts import facts_of
from tfrkit.tools.inspection.generated_code import program

_MOST_IMAGE_ROWS = 11


def inspect(
    source: Source, layout: Layout | str | None = None, *, progress: bool | None = None
) -> "Report":
    """Read TFRecord files through: describe them, and check every checksum, image, box and mask.

    Damage does not raise an error: it is in the report's `problems`. Needs no TensorFlow.

    Args:
        source: a path, a glob, a folder, or a list of them.
        layout: one that every record is to fit, or one of a report's `candidates`.
        progress: whether to show a bar. None shows one in notebooks and terminals.
    """
    given, hint = layout_or_hint(layout)
    gaps: list[Error] = []
    paths = find_files(with_split_folders(source), gaps)
    contents = Contents(decode=True, layout=given)
    contents.splits = SplitTallies(splits) if (splits := splits_among(paths)) else None
    for gap in gaps:
        contents.problems.add_error(("gap", gap.path), Place(str(gap.path)), gap)
    size = sum(os.path.getsize(path) for path in paths if os.path.isfile(path))
    options = {"unit_scale": True, "total": size, "delay": 0.5}
    with progress_bar(None, show=progress, label="Inspect", unit="B", **options) as bar:
        survey = Survey(paths, contents, advance=bar.update)
        with located(paths[0]):
            inference = Inference(given) if given else infer(survey, hint)
        bar.update(-bar.n)  # reset() would draw the bar before its delay, and leave it there.
        annotations = check_annotations(survey, inference.layout)
    pictures = inference.layout.pictures if inference.layout and not given else []
    opaque = {x.key for x in pictures if x.drops_alpha}
    contents.problems.remove("alpha", contents.readings.keys() - opaque)
    contents.problems.join_alike("absent")
    contents.problems.join_alike("unannotated")
    return Report(survey, inference, annotations)


class Report:
    """Shows itself in a notebook, and `print` gives it as text.

    Attributes:
        records, payload, files, features, labels, splits, annotations, problems: as in `as_dict()`.
        sound: whether no problem is an error.
        layout: the one to read the files with, or None if they do not tell.
        candidates: where they do not, guesses to pass back as `layout`, the likeliest first.
    """

    def __init__(
        self, survey: Survey, inference: Inference, annotations: AnnotationCounts | None
    ) -> None:
        self._survey, self._inference, self._annotations = survey, inference, annotations
        facts = self.as_dict()
        self.records: int = facts["records"]
        self.payload: str = facts["payload"]
        self.files: list[dict[str, Any]] = facts["files"]
        self.features: dict[str, dict[str, Any]] = facts["features"]
        self.labels: dict[str, Any] | None = facts["labels"]
        self.splits: dict[str, dict[str, Any]] = facts["splits"]
        self.annotations: dict[str, Any] | None = facts["annotations"]
        self.problems: list[dict[str, Any]] = facts["problems"]
        self.sound = all(problem["severity"] != "error" for problem in self.problems)
        self.layout = inference.layout
        self.candidates: list[str] = facts["candidates"]

    def as_dict(self) -> dict[str, Any]:
        """What `tfrkit inspect --json` prints."""
        return facts_of(self._survey, self._inference, self._annotations)

    def code(self, *, resize: tuple[int, int] | None = None, batch_size: int | None = None) -> str:
        """A program in plain TensorFlow whose `make_dataset()` gives the batches of `load`.

        `batch_size` is 32 by default, or 1 for images of mixed sizes that are not resized. If the
        files are of several splits, it reads one: that of its argument `split`, or else training.
        """
        contents = self._survey.contents
        if self.layout is None or not contents.first:
            error = self._inference.error or Error("no record fits.")
            raise Error(error.cause, cure=error.cure, path=self.files[0]["path"])
        layout = self.layout.adapted(contents.first[0])
        if resize is not None:
            with located(self.files[0]["path"]):
                layout = layout.resized(resize, contents.first)
                check_resizing(layout, lambda: contents.first)
        if batch_size is None:
            batch_size = 1 if contents.has_mixed_sizes(layout) else 32
        files = [file for file in self._survey.files if file.records]
        return program(files, layout, whole_number("batch_size", batch_size))

    def _sections(self) -> tuple[str, list[sections.Section]]:
        facts, problems = self.as_dict(), self._survey.problems.all()
        parts = sections.sections(facts, self._inference, problems)
        return sections.headline(facts, problems), parts

    def __repr__(self) -> str:
        return display.as_text(*self._sections())

    def _repr_html_(self) -> str:
        contents = self._survey.contents
        pictures = list(display.named_pictures(self._inference))[:_MOST_IMAGE_ROWS]
        strips = [evidence.first_images(name, x, contents.first) for name, x in pictures]
        rows = [display.image_row(x, 80) for x in (*strips, *evidence.lists(contents, 2))]
        rows += [display.image_row(x, 160) for x in evidence.offenders(contents, self.layout)]
        return display.as_html(*self._sections(), rows)
