"""The problems that only the totals show."""

from tfrkit._inference.contents import Contents
from tfrkit._inference.tallies import kind_name
from tfrkit._records.problems import Place, Problem
from tfrkit._util.errors import listing


def draw_conclusions(contents: Contents) -> None:
    if contents.start is None:
        return
    problems, whole_file = contents.problems, Place(contents.start.file)

    def warn(kind: tuple[str, str], cause: str, cure: str) -> None:
        problems.add(kind, "warning", whole_file, cause, cure)

    for key, tally in contents.tallies.items():
        if tally.not_finite:
            warn(("nan", key), f'"{key}" holds NaN or infinity.', "Replace it before training.")
        absent = contents.count - tally.present
        splits = contents.splits if absent and len(contents.readings) > 1 else None
        if splits and (tests := splits.lacking_wholly(key, absent)):
            cause = f'{listing(tests)} has no "{key}", as a split that is only predicted may.'
            cure = "Inspect each split by itself for its own layout, and to check its masks."
            places = [Place(splits.files[tests[0]][0])]
            problems.put(("absent", key, "split"), Problem("warning", cause, cure, places, 1))
        elif absent:
            severity = "warning"
            cure = "Give it a default when parsing, as the inferred layout does where it can."
            if list(contents.readings) == [key]:  # The only image.
                severity, cure = "error", "Write the file again without those records."
            cause, places = f'the key "{key}" is missing.', tally.absent_from or [whole_file]
            problems.put(("absent", key), Problem(severity, cause, cure, places, absent))

    known = contents.classic or contents.given
    resized = [picture.key for picture in known.pictures if picture.resize] if known else []
    for key, pictures in contents.pictures.items():
        reading = contents.readings[key]
        for kind, count in pictures.kinds.most_common()[1:] if reading.options else ():
            usual = kind_name(pictures.kinds.most_common(1)[0][0])
            cause = f'"{key}" is of the kind {kind_name(kind)}, where most are {usual}.'
            cure = "It gets the layout's channels. Of an animation, the first frame is read."
            places = pictures.places[kind]
            problems.put(("odd", key, kind), Problem("warning", cause, cure, places, count))
        if pictures.mixed_sizes and reading.certain and key not in resized:
            heights, widths = pictures.heights, pictures.widths
            warn(
                ("sizes", key),
                f'"{key}" has mixed sizes: {heights.low} to {heights.high} high, and {widths.low} '
                f"to {widths.high} wide.",
                "A batch has one size: pass resize=(height, width), or --resize HxW.",
            )
    if contents.labels and (contents.labels.are_ids or not contents.labels.are_classes):
        for counts in contents.splits.labels.values() if contents.splits else ():
            counts.clear()
    if contents.labels and contents.labels.are_ids:
        contents.labels = None
    contents.settle_class_names()
    if contents.labels and contents.labels.names:
        problems.update(contents.labels.names.clashes)
    if contents.splits:
        contents.splits.conclude(problems)
    if (labels := contents.labels) and (buffer := labels.mixing_buffer):
        warn(
            ("sorted", labels.key),
            f'the records are sorted by "{labels.key}", in long runs of one class.',
            f'Mix them with a buffer of {buffer:,} or more: shuffle={buffer}, or reader="indexed" '
            "with any shuffle.",
        )
