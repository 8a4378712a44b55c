"""What may be lost or mistaken when `convert` takes a folder for what it looks like."""

from tfrkit.conversion import label_tables, structure
from tfrkit.conversion.folder_layouts import Job
from tfrkit.conversion.folders import Groups
from tfrkit.errors import Error, listing, warn


def refuse_to_lose_labels(job: Job, kind: str, groups: Groups) -> None:
    folder_of = {
        file: name for split in groups.values() for name, files in split.items() for file in files
    }
    classes = {} if kind == "domain" else {file: name for file, name in folder_of.items() if name}
    others = [path for path, _ in job.left_out]
    table = label_tables.find_table(job.folder, list(folder_of), others, classes)
    if table is None:
        return
    cause = f"{table.path} may hold labels for these images, and labels= was not given."
    if kind == "pairs" or not table.is_likely:  # Each image has a target already.
        warn(f"{job.folder}: {cause}")
        return
    go_on = "For the images alone"
    if classes:
        go_on = f"If {listing(sorted(set(classes.values())), 3)} are the classes"
    raise Error(
        cause,
        cure=f"Pass labels= (--labels), with a CSV file or a DataFrame. {go_on}, pass "
        f'kind="{kind}" (--kind {kind}).',
        path=job.folder,
    )


def warn_of_doubtful_kind(job: Job, kind: str, groups: Groups) -> None:
    if len(groups) > 1:
        return
    if kind == "domain":
        warn(
            f"{job.folder} has no class folders, so its images have no labels and load from −1 to "
            "1. Class folders load from 0 to 1, with their file names. To match a training set, "
            "convert a folder that holds both train/ and test/, or load this file with "
            "augment=functools.partial(tfrkit.augment.normalize, mean=-1, std=2) and the same "
            'resize=. If these images are a domain, kind="domain" (--kind domain) says so.'
        )
    elif kind == "classes":
        ((folder, split),) = groups.items()
        for name, files in split.items():
            if structure.is_split_name(name) and files[0].parent != folder / name:
                warn(
                    f'{folder}: "{name}" is taken for a class, but looks like a split. If it is '
                    'one, name each folder beside it like a split too, such as "test".'
                )
                return
