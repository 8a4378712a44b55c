"""A results file that a spreadsheet has saved again."""

import csv
import io

import pandas as pd
import pytest
from helpers import ROOT

import tfrkit
from tfrkit import bench

CLEAN = ROOT / "tests" / "stored" / "results_v2.csv"
HEADER, *RUNS = csv.reader(io.StringIO(CLEAN.read_text("utf-8")))
NUMBERS = [HEADER.index(name) for name in pd.read_csv(CLEAN).select_dtypes("number")]


def loaded(tmp_path, rows, separator=","):
    with open(tmp_path / "r.csv", "w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return bench.load_results(tmp_path / "r.csv")


def assert_as_clean(table):
    expected = pd.read_csv(CLEAN).drop(columns="format_version")
    pd.testing.assert_frame_equal(table, expected, rtol=1e-12, atol=0)


@pytest.mark.parametrize(
    "separator, thousands, mark",
    [
        (",", "", "."),
        (",", ",", "."),
        (",", "", ","),
        ("\t", ",", "."),
        (";", "", "."),
        (";", "", ","),
        (";", ".", ","),
        (";", "\u202f", ","),
        (";", "'", "."),
    ],
)
def test_any_separator_and_number_format_gives_the_same_table(separator, thousands, mark, tmp_path):
    def formatted(cell):
        number = float(cell) if "." in cell or "e" in cell else int(cell)
        return f"{number:,}".translate({ord(","): thousands, ord("."): mark})

    runs = [[formatted(x) if x and i in NUMBERS else x for i, x in enumerate(run)] for run in RUNS]
    assert_as_clean(loaded(tmp_path, [HEADER, *runs], separator))


def test_titles_empty_rows_and_capitals_change_nothing(tmp_path):
    blank = [""] * len(HEADER)
    runs = [[x.upper() if x in ("True", "False") else x for x in run] for run in RUNS]
    header = [f" {name.title()}" for name in HEADER]
    rows = [["sep=;"], ["Race, Monday"], blank, header, *runs[:3], blank, [], *runs[3:], blank]
    assert_as_clean(loaded(tmp_path, [["", *row, ""] for row in rows], ";"))


@pytest.mark.parametrize("label", ["Total", "Summe", ""])
def test_a_totals_row_is_left_out_and_said_to_be(label, tmp_path):
    total = [label, *("36" if index in NUMBERS else "" for index in range(1, len(HEADER)))]
    with pytest.warns(UserWarning, match=f"line {len(RUNS) + 2}: this is a total"):
        assert_as_clean(loaded(tmp_path, [HEADER, *RUNS, total]))


@pytest.mark.parametrize(
    "lines, said",
    [
        (["x;y;CPU;1,234;2"], r'"1,234" \(line 2, examples\) could have a decimal mark'),
        (["x;y;CPU;1,5;2", "x;y;CPU;1.5;2"], r"line 3.*decimal point.*line 2.*decimal comma"),
        (["x;y;CPU;####;2"], 'line 2: examples is "####", not a number'),
        (["x;y;CPU;1;2;3"], "line 2: has 6 cells"),
        (["x;y;CPU;1;"], "line 2: cut short, or its format_version was changed"),
        ([], "no run"),
    ],
)
def test_what_is_ambiguous_or_lost_is_refused_for_its_true_cause(lines, said, tmp_path):
    text = "\n".join(["workload;reader;device;examples;format_version", *lines, ""])
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(tfrkit.Error, match=said):
        bench.load_results(tmp_path / "r.csv")


def test_a_space_after_each_separator_changes_nothing(tmp_path):
    assert_as_clean(loaded(tmp_path, [[f" {x}" for x in row] for row in (HEADER, *RUNS)], ";"))


def test_a_table_that_its_user_changed_before_saving_comes_back_as_it_was(tmp_path):
    table = bench.load_results(CLEAN).assign(Device=" mine", shuffle="none", gain=1.234)
    table.loc[1, "workload"] = float("nan")
    bench.save_results(table, tmp_path / "r.csv")
    pd.testing.assert_frame_equal(bench.load_results(tmp_path / "r.csv"), table)


@pytest.mark.parametrize("emptied", [["workload"], ["reader"], ["device"], ["reader", "device"]])
def test_a_run_with_an_empty_name_is_read_but_not_summarised_without_it(emptied, tmp_path):
    run = ["" if name in emptied else cell for name, cell in zip(HEADER, RUNS[1], strict=True)]
    table = loaded(tmp_path, [HEADER, RUNS[0], run, *RUNS[2:]])
    with pytest.raises(tfrkit.Error, match=f"row 1 of the results has no {emptied[0]}. Fill it in"):
        bench.summarise(table)
    assert bench.summarise(table.drop(1))["runs"].sum() == len(RUNS) - 1
    table.loc[1, emptied] = [RUNS[1][HEADER.index(name)] for name in emptied]
    assert bench.summarise(table)["runs"].sum() == len(RUNS)


def test_machines_with_one_processor_name_but_other_cores_are_kept_apart():
    small = bench.load_results(CLEAN)
    large = small.assign(cores=64, examples_per_s=10 * small["examples_per_s"])
    means = bench.summarise(small)["mean"]
    both = bench.summarise(pd.concat([small, large]))
    assert both["mean"].tolist() == pytest.approx([*means, *(10 * means)])


def test_a_deleted_column_and_another_encoding_are_named(tmp_path):
    with pytest.raises(tfrkit.Error, match='"format_version" is missing'):
        loaded(tmp_path, [row[:-1] for row in (HEADER, *RUNS)])
    (tmp_path / "r.csv").write_text(CLEAN.read_text("utf-8"), "utf-16")
    with pytest.raises(tfrkit.Error, match="CSV UTF-8"):
        bench.load_results(tmp_path / "r.csv")


@pytest.mark.filterwarnings("ignore:.*a total or a note")
def test_notes_that_a_spreadsheet_padded_change_nothing(tmp_path):
    rows = [[*HEADER, ""], [*RUNS[0], "slow"], *([*run, ""] for run in RUNS[1:])]
    assert_as_clean(loaded(tmp_path, rows))
    (tmp_path / "r.csv").write_text(CLEAN.read_text("utf-8") + "Monday" + "," * (len(HEADER) - 1))
    assert_as_clean(bench.load_results(tmp_path / "r.csv"))
