"""Chunked reading gives the results of reading whole, and inputs that cannot fit in memory are refused."""

import gzip
import io
import zipfile
from datetime import date, timedelta
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adwhy
from adwhy.core import memory
from adwhy.core.errors import InputError
from adwhy.data.vocabulary import HeaderVocabulary
from adwhy.readers import limits
from adwhy.readers.chunked import reader as chunked_reader
from adwhy.readers.formats import delimited
from adwhy.readers.reader import estimate_total_memory
from adwhy.tasks.breakdown import totals
from adwhy.tasks.decide import recent_rows

EXPORTS = Path(__file__).parent / "exports"
METRICS = ["Impressions", "Link clicks", "Purchases", "Leads", "Amount spent (EUR)"]
FEATURES = ["segments", "names_only", "totals", "duplicates", "german", "leads", "blank_ids", "overlap", "parquet"]
GROUPINGS = [[], ["Format", "week"], ["Day"], ["ad"], ["Placement", "campaign"], ["week"]]
EXAMPLE_COUNT = 3


def run_in_chunks(function, sources, **options):
    """Call `function` with about four chunks and three partitions, and check that it read them."""
    tables, read_chunked_table = [], chunked_reader.read_chunked_table
    path = sources[0] if isinstance(sources, list) else sources
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "MAX_WHOLE_BYTE_COUNT", 0)
        patch.setattr(limits, "PARTITION_BYTE_COUNT", estimate_total_memory(sources) / 2.5)
        patch.setattr(limits, "CHUNK_BYTE_COUNT", max(path.stat().st_size // 5, 1500))
        patch.setattr(limits, "CHUNK_CELL_COUNT", 1500)
        patch.setattr(totals, "MAX_CELL_COUNT", 100)
        patch.setattr(
            chunked_reader, "read_chunked_table", lambda *args: tables.append(read_chunked_table(*args)) or tables[0]
        )
        result = function(sources, **options)
    assert tables[0] is not None
    return result


def flatten_record(record, path=""):
    if not isinstance(record, dict | list):
        return {path: record}
    items = record.items() if isinstance(record, dict) else enumerate(record)
    return {name: leaf for key, value in items for name, leaf in flatten_record(value, f"{path}/{key}").items()}


def assert_same_result(function, sources, **options):
    actual, expected = run_in_chunks(function, sources, **options).to_dict(), function(sources, **options).to_dict()
    for record in (actual, expected):
        record.get("notices", []).sort()
    actual_leaves, expected_leaves = flatten_record(actual), flatten_record(expected)
    for name, value in expected_leaves.items():
        assert actual_leaves[name] == (pytest.approx(value, rel=1e-5) if isinstance(value, float) else value), name
    assert len(actual_leaves) == len(expected_leaves)
    return actual


def simulate_rows(seed, features=(), ad_count=18, day_count=30):
    rng = np.random.default_rng(seed)
    placements = ["Feed", "Stories"] if "segments" in features else ["Feed"]
    days, ads, segments = np.indices((day_count, ad_count, len(placements))).reshape(3, -1)
    impressions = rng.integers(1000, 9000, len(ads))
    clicks = rng.poisson(impressions * 0.01 * (1 + ads % 2))
    conversions = rng.poisson(clicks * rng.uniform(0.02, 0.1, ad_count)[ads])
    is_lead = (ads < 6) & ("leads" in features)
    rows = pl.DataFrame(
        {
            "Day": [date(2026, 3, 1) + timedelta(int(day)) for day in days],
            "Campaign name": [f"Campaign {ad // 6}" for ad in ads],
            "Ad name": [f"{['Video', 'Image'][ad % 2]} | café, {ad}" for ad in ads],
            "Ad ID": [None if "blank_ids" in features and rng.random() < 0.05 else f"23850{ad:03}" for ad in ads],
            "Placement": np.array(placements)[segments],
            "Frequency": (1 + days / 50).round(2),
            "Impressions": impressions,
            "Link clicks": clicks,
            "Purchases": pl.Series(conversions * ~is_lead).replace(0, None),
            "Leads": pl.Series(conversions * is_lead).replace(0, None),
            "Amount spent (EUR)": (impressions * rng.uniform(0.005, 0.015, len(ads))).round(2),
        }
    ).filter((days >= rng.integers(-20, 20, ad_count)[ads]) & (days < rng.integers(22, 60, ad_count)[ads]))
    return rows.drop("Ad ID") if "names_only" in features else rows


def write_export(path, rows, features=()):
    if "totals" in features:  # Unlabeled totals of each day, and a grand total.
        sums = pl.col(METRICS).sum().round(2)
        rows = pl.concat([rows.select(sums), rows, rows.group_by("Day").agg(sums)], how="diagonal")[rows.columns]
    elif "duplicates" in features:
        rows = pl.concat([rows, rows.gather_every(len(rows) // 6)])
    if "german" in features:
        text = rows.write_csv(separator=";", decimal_comma=True, date_format="%d/%m/%Y", line_terminator="\r\n")
        path.write_bytes(f"Report\r\n\r\n{text}".encode("utf-16"))
    elif "parquet" in features:
        rows.write_parquet(path)
    else:
        rows.write_csv(path)
    return path


def write_exports(directory, seed, features):
    rows = simulate_rows(seed, features)
    if "overlap" not in features:
        return [write_export(directory / "export", rows, features)]
    older, newer = rows.filter(pl.col("Day") < date(2026, 3, 25)), rows.filter(pl.col("Day") > date(2026, 3, 18))
    return [write_export(directory / "older", older, features), write_export(directory / "newer", newer)]


@pytest.mark.parametrize("seed", range(EXAMPLE_COUNT))
def test_chunked_results_equal_whole_results(tmp_path, seed):
    """Each example has a random half of the features, and the next one has the other half."""
    is_used = (np.random.default_rng(seed // 2).permutation(len(FEATURES)) + seed) % 2
    features = set(compress(FEATURES, is_used))
    if "overlap" in features:  # Blank IDs make whole files match by name, and chunks only the rows that lack one.
        features.discard("blank_ids")
    by = GROUPINGS[seed % len(GROUPINGS)]
    paths = write_exports(tmp_path, seed, features)
    assert_same_result(adwhy.inspect, paths)
    assert_same_result(adwhy.decide, paths, target_cpa=10)
    assert_same_result(adwhy.breakdown, paths, by=by)


@pytest.mark.parametrize("name", ["google_segmented_totals.csv", "microsoft.csv", "reddit_api_micros.csv"])
def test_platform_exports_are_inspected_alike(name):
    assert_same_result(adwhy.inspect, EXPORTS / name)


def test_totals_and_duplicates_are_found_across_partitions(tmp_path):
    rows = simulate_rows(0, ["names_only"])
    for feature, reason, count in (("totals", "total", 31), ("duplicates", "repeated", 7)):
        inspection = run_in_chunks(adwhy.inspect, write_export(tmp_path / feature, rows, [feature]))
        assert inspection.totals["impressions"] == rows["Impressions"].sum()
        assert [(record.reason, record.count) for record in inspection.files[0].left_out] == [(reason, count)]


def test_daily_totals_that_are_off_on_one_day_are_excluded(tmp_path):
    rows = simulate_rows(0)
    daily_totals = rows.group_by("Day").agg(pl.col(METRICS).sum())
    path = write_export(tmp_path / "export.csv", pl.concat([rows[1:9], daily_totals, rows[9:]], how="diagonal"))
    assert run_in_chunks(adwhy.inspect, path).totals["impressions"] == rows[1:]["Impressions"].sum()


def test_error_names_the_row_in_the_file(tmp_path):
    rows = simulate_rows(0).cast({"Link clicks": pl.String})
    rows[300, "Link clicks"] = "many"
    with pytest.raises(InputError, match=r"row 302.*'many'"):
        run_in_chunks(adwhy.inspect, write_export(tmp_path / "export.csv", rows))


def test_compressed_and_repeated_files_count_once(tmp_path):
    rows, paths = simulate_rows(0), [tmp_path / "export.gz", tmp_path / "export.zip"]
    paths[0].write_bytes(gzip.compress(rows.write_csv().encode("cp1252")))
    with zipfile.ZipFile(paths[1], "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export.csv", rows.write_csv().encode("cp1252"))
    assert assert_same_result(adwhy.inspect, paths)["rows"] == len(rows)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.text('a,"\n', min_size=1, max_size=4), min_size=1, max_size=20), st.integers(40, 60))
def test_blocks_are_cut_between_rows(texts, block_size):
    stream = io.BytesIO(pl.DataFrame({"Ad name": texts, "Clicks": 1}).write_csv().encode())
    grids = delimited.iterate_grids(Path("export.csv"), iter(lambda: stream.read(block_size), b""), HeaderVocabulary())
    assert [text for grid in grids for text in grid.cells["Ad name"]] == texts


def test_large_account_is_decided_from_its_recent_days(tmp_path, monkeypatch, caplog):
    rows = simulate_rows(1, ["segments"], day_count=50)
    recent = rows.filter(pl.col("Day") > rows["Day"].max() - timedelta(recent_rows.MIN_DAY_COUNT))
    summed = recent.group_by(rows.columns[:4], maintain_order=True).agg(pl.mean("Frequency"), pl.col(METRICS).sum())
    expected = adwhy.decide(summed, target_cpa=10).ads.sort("ad")
    monkeypatch.setattr(recent_rows, "MAX_CELL_COUNT", 100)
    actual = assert_same_result(adwhy.decide, write_export(tmp_path / "export.csv", rows), target_cpa=10)
    actual_ads = pl.DataFrame(actual["ads"]).sort("ad")
    assert actual_ads["action"].equals(expected["action"])
    np.testing.assert_allclose(actual_ads["expected_cpa"], expected["expected_cpa"], rtol=1e-4)
    assert {record.msg.code for record in caplog.records} == {"decide.history_shortened", "decide.segments_summed"}


def test_table_beyond_available_memory_is_refused_unread(tmp_path, monkeypatch):
    path = write_export(tmp_path / "export.csv", simulate_rows(0))
    assert memory.measure_available_memory() > estimate_total_memory(path) > path.stat().st_size
    monkeypatch.setattr(memory, "_MAX_UNCHECKED_BYTE_COUNT", 0)
    monkeypatch.setattr(memory, "measure_available_memory", lambda: path.stat().st_size)
    monkeypatch.delattr(delimited, "read_grid")
    with pytest.raises(InputError) as error:
        adwhy.changes(path)
    assert (error.value.message.code, error.value.message.parameters["source"]) == ("readers.memory_exceeded", path)
