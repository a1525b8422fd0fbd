import json
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from stored_models import STORED_DIRECTORY

import adwhy

FORMAT_1_DIRECTORY = STORED_DIRECTORY / "recommenders" / "1"
LOG_PATH = FORMAT_1_DIRECTORY / "orders.csv"


def assert_rejected(code, function, *arguments, **options):
    with pytest.raises(adwhy.InputError) as error:
        function(*arguments, **options)
    assert error.value.message.code == code


@pytest.mark.parametrize("name", ["ranker", "sine"])
def test_stored_recommender_reproduces_recorded_lists(name, tmp_path):
    adwhy.load(FORMAT_1_DIRECTORY / name).save(tmp_path / "copy")
    for directory in (FORMAT_1_DIRECTORY / name, tmp_path / "copy"):
        table = adwhy.load(directory).recommend(LOG_PATH, count=3).table
        assert_frame_equal(table, pl.read_csv(FORMAT_1_DIRECTORY / f"{name}.csv"), check_dtypes=False, rel_tol=1e-3)


def test_newer_or_damaged_recommender_is_rejected(tmp_path):
    directory = shutil.copytree(FORMAT_1_DIRECTORY / "ranker", tmp_path / "model")
    manifest = json.loads((directory / "model.json").read_bytes())
    (directory / "model.json").write_text(json.dumps(manifest | {"format_version": 99}))
    assert_rejected("models.newer_format", adwhy.load, directory)

    manifest["model"]["item_ids"].pop()
    (directory / "model.json").write_text(json.dumps(manifest))
    assert_rejected("models.corrupt_model", adwhy.load, directory)


def test_kinds_of_model_do_not_mix(tmp_path, run_cli):
    other_directory = shutil.copytree(STORED_DIRECTORY / "2" / "parent", tmp_path / "other")
    recommender = adwhy.load(FORMAT_1_DIRECTORY / "ranker")
    exit_code, _, error = run_cli("evaluate", FORMAT_1_DIRECTORY / "ranker", LOG_PATH)

    assert (exit_code, "is a recommender" in error) == (2, True)
    assert_rejected("models.is_not_recommender", recommender.save, other_directory)
    assert_rejected("models.is_not_recommender", adwhy.recommend, LOG_PATH, model=other_directory)
    assert_rejected("recommend.no_known_items", recommender.recommend, LOG_PATH, item="product_name")
