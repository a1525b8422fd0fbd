"""Totals in a language that the vocabulary lacks (Finnish), pivot layouts, and ads that only look like totals."""

import csv
import io
import random
from itertools import groupby
from pathlib import Path

import fastexcel
import polars as pl
import pytest

import adwhy
from adwhy.readers.reader import read_table

METRICS = ["Impressions", "Clicks", "Cost"]
LEVELS = ["Campaign", "Ad group", "Ad name"]


def make_leaves(seed=0):
    rng = random.Random(seed)
    names = [
        (campaign, f"{campaign} {group}", f"Mug {rng.randrange(10**6)}")
        for campaign, groups in (("Spring", ("broad", "warm")), ("Autumn", ("broad",)), ("Winter", ("cold", "warm")))
        for group in groups
        for _ in range(rng.randint(1, 4))
    ]
    return [[*name, rng.randint(500, 9000), rng.randint(5, 200), rng.randint(100, 9999) / 100] for name in names]


def sum_metrics(rows):
    return [round(sum(row[index] for row in rows), 2) for index in (-3, -2, -1)]


def nest_subtotals(rows, make_labels, *, total_first, depth=0):
    """Return the rows with a total for each level. `make_labels` takes the names that a total's rows share."""
    if depth == len(LEVELS):
        return rows
    nested = [
        row
        for _, group in groupby(rows, lambda row: row[depth])
        for row in nest_subtotals(list(group), make_labels, total_first=total_first, depth=depth + 1)
    ]
    total = [*make_labels(rows[0][:depth]), *sum_metrics(rows)]
    return [total, *nested] if total_first else [*nested, total]


def format_csv(headers, rows):
    text = io.StringIO()
    csv.writer(text).writerows([[*headers, *METRICS], *rows])
    return text.getvalue()


def assert_keeps_only(path, leaves):
    assert sorted(read_table(path).cells.select(METRICS).rows()) == sorted(tuple(row[-3:]) for row in leaves)


LABEL_STYLES = {
    "all": lambda names: [*names, *["Kaikki"] * 3][:3],
    "blank": lambda names: [*names, "", "", ""][:3],
    "label": lambda names: [*names, "Yhteensä", "", ""][:3],
    "suffix": lambda names: [*names[:-1], f"{names[-1] if names else 'Kaikki'} yhteensä", "", ""][:3],
    "english_suffix": lambda names: [*names[:-1], f"{names[-1] if names else 'Grand'} Total", "", ""][:3],
}


@pytest.mark.parametrize("headers", [LEVELS, ["Kampanja", "Mainosryhmä", "Mainos"]])
@pytest.mark.parametrize("order", ["first", "last", "shuffled"])
@pytest.mark.parametrize("style", LABEL_STYLES)
def test_nested_subtotals_are_excluded(write_file, headers, order, style):
    leaves = make_leaves(len(order))
    rows = nest_subtotals(leaves, LABEL_STYLES[style], total_first=order == "first")
    if order == "shuffled":
        random.Random(0).shuffle(rows)
    assert_keeps_only(write_file(format_csv(headers, rows)), leaves)


@pytest.mark.parametrize("index", [0, 4, 99])
@pytest.mark.parametrize("header", ["Ad name", "Mainos"])
def test_grand_total_is_excluded_at_any_index(write_file, index, header):
    leaves = [row[2:] for row in make_leaves()]
    path = write_file(format_csv([header], [*leaves[:index], ["Yhteensä", *sum_metrics(leaves)], *leaves[index:]]))
    assert_keeps_only(path, leaves)
    assert adwhy.inspect(path).files[0].matches_platform


def test_daily_totals_are_excluded(write_file):
    days = {f"2026-05-{18 + seed}": [row[2:] for row in make_leaves(seed)] for seed in range(3)}
    leaves = [[day, *row] for day, rows in days.items() for row in rows]
    totals = [[day, "Yhteensä", *sum_metrics(rows)] for day, rows in days.items()]
    assert_keeps_only(write_file(format_csv(["Day", "Ad name"], leaves + totals)), leaves)
    assert_keeps_only(
        write_file(format_csv(["Day", "Ad name"], [*leaves, ["Yhteensä", "", *sum_metrics(leaves)]])), leaves
    )


@pytest.mark.parametrize("headers", [["Device", "Keyword status", "Campaign"], ["Laite", "Tila", "Kampanja"]])
def test_segment_totals_and_account_totals_are_excluded(write_file, headers):
    devices = ["Tietokoneet", "Puhelimet"]
    leaves = [[devices[index % 2], "Käytössä", row[0], *row[3:]] for index, row in enumerate(make_leaves())]
    totals = [
        [device, f"Yhteensä: {scope}", " --", *(factor * value for value in sum_metrics(rows))]
        for scope, factor in (("avainsanat", 1), ("tili", 7), ("display", 6))
        for device in ("", *devices)
        for rows in [[row for row in leaves if device in ("", row[0])]]
    ]
    assert_keeps_only(write_file(format_csv(headers, leaves + totals)), leaves)


@pytest.mark.parametrize("total_first", [True, False])
@pytest.mark.parametrize("style", ["all", "english_suffix"])
def test_pivot_labels_are_forward_filled(write_file, style, total_first):
    leaves = make_leaves()
    rows = nest_subtotals(leaves, LABEL_STYLES[style], total_first=total_first)
    sparse_rows = [
        ["" if index < 2 and row[: index + 1] == above[: index + 1] else cell for index, cell in enumerate(row)]
        for above, row in zip([[], *rows], rows, strict=False)
    ]
    assert read_table(write_file(format_csv(LEVELS, sparse_rows))).cells.rows() == list(map(tuple, leaves))


@pytest.mark.parametrize("campaign_count", [1, 2])
def test_scoped_totals_of_small_account_are_excluded(write_file, campaign_count):
    leaves = [["Käytössä", "Spring", 64, 3, 1.5], ["Käytössä", "Autumn", 16, 1, 2]][:campaign_count]
    totals = [[f"Yhteensä: {scope}", " --", *sum_metrics(leaves)] for scope in ("kampanjat", "tili")]
    assert_keeps_only(write_file(format_csv(["Tila", "Kampanja"], leaves + totals)), leaves)


def test_formatted_sheet_equals_raw_sheet():
    path = Path(__file__).parent / "exports" / "meta_formatted_pivot.xlsx"
    formatted, raw = (read_table(path, sheet=sheet).cells for sheet in fastexcel.read_excel(path).sheet_names)
    assert (formatted.rows(), len(raw)) == (raw.rows(), 6)


def test_blank_names_in_ordinary_export_are_not_filled(write_file):
    rows = [["Mug", "101", 900, 9, 3], ["", "102", 700, 5, 2], ["", "103", 400, 7, 1]]
    assert read_table(write_file(format_csv(["Ad name", "Ad ID"], rows))).get_texts("Ad name").to_list() == [
        "Mug",
        "",
        "",
    ]


@pytest.mark.parametrize("label", ["Grand Total", "Kaikki yhteensä", None])
def test_compact_pivot_parents_are_excluded(write_file, label):
    leaves = make_leaves()
    rows = nest_subtotals(leaves, lambda names: names[-1:], total_first=True)[1:]
    rows = [row[-4:] for row in rows] + [[label, *sum_metrics(leaves)]] * bool(label)
    assert_keeps_only(write_file(format_csv(["Ad name"], rows)), leaves)


@pytest.mark.parametrize(
    ("headers", "labels"),
    [
        (["Ad ID", "Ad name"], [["101", "Mug"], ["102", "Cup"], ["103", "Jug"], ["104", "Hero"]]),
        (["Day", "Ad name"], [["2026-05-18", name] for name in ("Mug", "Cup", "Jug", "Hero")]),
        (["Campaign", "Ad name"], [["Spring", name] for name in ("Mug", "Cup", "Jug", "Hero")]),
        (["Ad name"], [["Video 1"], ["Video 2"], ["Video 3"], ["Video 4"]]),
        (["Ad name"], [["Mug red"], ["Mug blue"], ["Cup"], ["Mug green"]]),
        (["Day"], [[f"2026-05-{day}"] for day in range(18, 22)]),
    ],
)
def test_ad_that_equals_sum_is_kept(write_file, headers, labels):
    metrics = [row[3:] for row in make_leaves()[:3]]
    rows = [[*label, *row] for label, row in zip(labels, [*metrics, sum_metrics(metrics)], strict=True)]
    assert_keeps_only(write_file(format_csv(headers, rows)), rows)


@pytest.mark.parametrize("peers", [[[400, 4, 10]], [[300, 3, 7.5], [100, 1, 2.5]]])
def test_unnamed_ad_that_equals_its_peers_is_kept(write_file, peers):
    rows = [["2026-05-18", "", 400, 4, 10]]
    rows += [["2026-05-18", name, *metrics] for name, metrics in zip(("Mug", "Cup"), peers, strict=False)]
    rows += [[f"2026-05-{day}", "Mug", 300 + day, 2, 4] for day in (19, 20, 21)]
    assert_keeps_only(write_file(format_csv(["Day", "Ad name"], rows)), rows)


def make_coarse_export(rng):
    """Build an export with few distinct values, so that rows often equal each other or a sum."""
    names = rng.sample(["Mug", "Cup", "Jug", "Hero", "Sale", "Gift", "Total Gym", "All day"], rng.randint(3, 6))
    days = [f"2026-05-{18 + index}" for index in range(rng.choice([1, 1, 3]))]
    unit = rng.choice([1, 100, 1000])
    rows = [
        (day, rng.choice(["Spring", "Autumn"]), name, rng.choice(["Video", None]), unit * size, clicks, size * 2.5)
        for day in days
        for name in names
        for size in [rng.choice([0, 1, 1, 2, 3, 4, 6])]
        for clicks in [rng.choice([size // 2, size])]
    ]
    frame = pl.DataFrame(rows, schema=["Day", "Campaign", "Ad name", "Label", *METRICS], orient="row")
    return frame.drop(rng.sample(["Campaign", "Label", *["Day"] * (len(days) == 1)], rng.randint(0, 2)))


@pytest.mark.parametrize("seed", range(30))
def test_coincidental_sums_lose_no_rows(seed):
    frame = make_coarse_export(random.Random(seed))
    assert len(read_table(frame).cells) == len(frame)


@pytest.mark.parametrize("name", ["google_campaigns", "meta_week_a", "meta_week_b", "tiktok_daily"])
def test_real_accounts_lose_no_rows(public_data, name):
    path = public_data / "ad_panels" / f"{name}.csv"
    assert len(read_table(path).cells) == len(pl.read_csv(path, infer_schema=False))
