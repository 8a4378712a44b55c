"""The problems that only the totals show."""

from tfrkit._inference.contents import Contents
from tfrkit._inference.tallies import kind_name
from tfrkit._records.problems import Problem
from tfrkit._util.errors import Error, listing

DROP_THEM = "Write the file again without those records."


def draw_conclusions(contents: Contents) -> None:
    _of_keys(contents)
    _of_images(contents)
    labels = contents.labels
    if labels and (labels.are_ids or not labels.are_classes):
        for counts in contents.splits.labels.values() if contents.splits else ():
            counts.clear()
    if labels and labels.are_ids:
        contents.labels = labels = None
    if labels and labels.names:
        contents.class_names[labels.key] = labels.names.conclude(contents.problems)
    _read_name_files(contents)
    if contents.splits:
        contents.splits.conclude(contents.problems)
    if labels and (buffer := labels.mixing_buffer):
        contents.warn(
            ("sorted", labels.key),
            f'the records are sorted by "{labels.key}", in long runs of one class.',
            f'Mix them with a buffer of {buffer:,} or more: shuffle={buffer}, or reader="indexed" '
            "with any shuffle.",
        )


def _of_keys(contents: Contents) -> None:
    problems = contents.problems
    for key, tally in contents.tallies.items():
        if tally.not_finite:
            cause = f'"{key}" holds NaN or infinity.'
            contents.warn(("nan", key), cause, "Replace it before training.")
        absent = contents.count - tally.present
        splits = contents.splits if absent and len(contents.readings) > 1 else None
        if splits and (tests := splits.lacking_wholly(key, absent)):
            cause = f'{listing(tests)} has no "{key}", as a split that is only predicted may.'
            cure = "Inspect each split by itself for its own layout, and to check its masks."
            problems.note(("unannotated", key), "warning", splits.files[tests[0]][0], cause, cure)
        elif absent:
            severity = "warning"
            cure = "Give it a default when parsing, as the inferred layout does where it can."
            if list(contents.readings) == [key]:  # The only image.
                severity, cure = "error", DROP_THEM
            cause = f'the key "{key}" is missing.'
            problems["absent", key] = Problem(severity, cause, cure, tally.absent_from, absent)


def _of_images(contents: Contents) -> None:
    known = contents.classic or contents.given
    resized = [picture.key for picture in known.pictures if picture.resize] if known else []
    for key, reading in contents.readings.items():
        tally = contents.pictures[key]
        kinds = tally.kinds.most_common() if reading.options else []
        for kind, count in kinds[1:]:
            usual = kind_name(kinds[0][0])
            cause = f'"{key}" is of the kind {kind_name(kind)}, where most are {usual}.'
            cure = "It gets the layout's channels. Of an animation, the first frame is read."
            problem = Problem("warning", cause, cure, tally.places[kind], count)
            contents.problems["odd", key, kind] = problem
        if tally.mixed_sizes and reading.certain and key not in resized:
            heights, widths = tally.heights, tally.widths
            contents.warn(
                ("sizes", key),
                f'"{key}" has mixed sizes: {heights.low} to {heights.high} high, and {widths.low} '
                f"to {widths.high} wide.",
                "A batch has one size: pass resize=(height, width), or --resize HxW.",
            )


def _read_name_files(contents: Contents) -> None:
    """A file's names come before those in the records, unless it does not number them."""
    for key in contents.tallies:
        labels = contents.labels if contents.labels and contents.labels.key == key else None
        file = contents.sidecars.name_file(key, is_label=labels is not None)
        if not file or (file.is_plain_list and contents.class_names.get(key)):
            continue
        seen = list(labels.counts) if labels else []
        try:
            if names := file.names_for(seen, contents.sidecars.class_counts.get(key, 0)):
                contents.class_names[key] = names
        except Error as error:
            cause = f"{error.cause} Its names are not used."
            contents.problems.note(("sidecar", file.path), "warning", file.path, cause, error.cure)
