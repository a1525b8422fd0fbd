import json
from itertools import combinations, product

import numpy as np
import polars as pl
import pytest
import torch
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import adwhy
from adwhy.core import cache
from adwhy.explain.game import Query
from adwhy.explain.model_game import ModelGame
from adwhy.nn import mixers
from adwhy.preprocessing.disk_dataset import DiskDataset, to_structured_array
from adwhy.preprocessing.fields import CategoricalEncoder
from adwhy.readers import parquet_log
from adwhy.readers.reader import read_table
from adwhy.simulate.impressions import simulate_impression_log
from adwhy.tasks.crosses import crosses
from adwhy.tasks.crosses.field_game import FieldGame
from adwhy.tasks.crosses.glider import run_glider
from adwhy.tasks.madex.function_game import FunctionGame
from adwhy.tasks.madex.instances import segment_instance
from adwhy.training import checkpoints
from adwhy.training.ensemble_trainer import EnsembleTrainer


def simulate_clicks(row_count, seed=0, interaction_size=2.0):
    """Simulate a log in which a hook works only for its own audience. Sites and bids have main effects."""
    rng = np.random.default_rng(seed)
    hook, audience, site, bid = *rng.integers([2, 2, 5], size=(row_count, 3)).T, rng.normal(size=row_count)
    link = interaction_size * np.where(hook == audience, 1, -1) + 0.3 * (site - 2) + 0.5 * bid
    columns = {"hook": np.array(["why", "free"])[hook], "audience": np.array(["a|b", "=c"])[audience]}
    return pl.DataFrame(columns | {"site_id": site, "bid": bid, "click": 1 * (rng.random(row_count) < expit(link))})


def compute_auc(model, rows):
    return roc_auc_score(rows["click"], model.probabilities(rows)["1"])


@pytest.fixture(scope="module", autouse=True)
def reduce_training_cost():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(EnsembleTrainer, "choose_member_count", lambda *_: 1)
        patch.setattr(crosses, "EXAMINED_ROW_COUNT", 200)
        yield


@pytest.fixture(scope="module")
def crossed_model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("crossed") / "model"
    adwhy.fit(simulate_clicks(2000), label="click", mixer="linear", crosses=1, epochs=5).save(directory)
    return directory


@pytest.fixture
def small_memory_limit(monkeypatch):
    monkeypatch.setattr(parquet_log, "MAX_IN_MEMORY_CELL_COUNT", 1000)
    monkeypatch.setattr(parquet_log, "CHUNK_CELL_COUNT", 4000)


@pytest.mark.parametrize("mixer", mixers.BLOCK_TYPES_BY_MIXER)
def test_mixers_except_linear_learn_interaction(mixer):
    model, test_rows = (
        adwhy.fit(simulate_clicks(1500), label="click", mixer=mixer, epochs=5),
        simulate_clicks(1000, seed=1),
    )
    assert 0.55 < compute_auc(model, test_rows) < 0.65 if mixer == "linear" else compute_auc(model, test_rows) > 0.88
    assert model.evaluate(test_rows).metrics["auc"].value == pytest.approx(compute_auc(model, test_rows))


@pytest.mark.parametrize("fields", [["bid"], ["site_id"], ["bid", "same", "blank", "unique"]])
def test_mixer_handles_single_type_and_uninformative_fields(fields):
    rows = simulate_clicks(300, interaction_size=0).with_columns(value=pl.col("bid") + pl.col("site_id"), same=1)
    rows = rows.with_columns(blank=pl.lit(None, pl.String), unique=pl.format("r{}", pl.int_range(300)))
    model = adwhy.fit(rows, value="value", field=fields, mixer="xdeepfm", epochs=2)
    assert np.corrcoef(model.predict(rows)["predicted"], rows[fields[0]])[0, 1] > 0.9


def test_click_model_has_no_skill_on_noise():
    rows = simulate_impression_log(1500).drop("log_odds").with_columns(pl.col("click").shuffle(0))
    assert not adwhy.fit(rows, label="click", mixer="deepfm", epochs=4).backtest.beats_baseline


def test_factorization_machine_sums_pairwise_products():
    vectors = torch.randn(3, 5, 8)
    products = sum(vectors[:, i] * vectors[:, j] for i, j in combinations(range(5), 2))
    assert torch.allclose(mixers.FactorizationMachineBlock(5)(vectors), products, atol=1e-5)


def test_compressed_interaction_block_matches_published_formula():
    block, pooled = mixers.CompressedInteractionBlock(5), []
    maps = vectors = torch.randn(3, 5, 8)
    for layer in block.layers:
        maps = torch.einsum("hji,rid,rjd->rhd", layer.weight.unflatten(0, (-1, 5)), maps, vectors)
        pooled.append(maps.sum(dim=2))
    assert torch.allclose(block(vectors), torch.cat(pooled, dim=1), atol=1e-3)


def test_saved_cross_improves_linear_model(crossed_model_directory):
    model = adwhy.load(crossed_model_directory)
    assert [cross.fields for cross in model.crosses] == [("hook", "audience")]
    assert compute_auc(model, simulate_clicks(1000, seed=1)) > 0.88


def test_unseen_category_scores_as_average(crossed_model_directory):
    rows = simulate_clicks(1).drop("site_id").join(pl.DataFrame({"site_id": [0, 1, 2, 3, 4, 99, None]}), how="cross")
    *known_scores, unseen, missing = adwhy.load(crossed_model_directory).predict(rows)["score"]
    assert unseen == pytest.approx(missing) == pytest.approx(np.mean(known_scores), abs=0.03)


def test_crosses_are_exported_as_columns(run_cli, crossed_model_directory, tmp_path):
    rows = simulate_clicks(4).with_columns(hook=pl.Series(["WHY", "free", "other", None]), audience=pl.lit("a|b"))
    rows.write_csv(tmp_path / "new.csv")
    code, stdout, _ = run_cli(
        "crosses", crossed_model_directory, tmp_path / "new.csv", "--out", tmp_path / "out.csv", "--json"
    )
    assert (code, json.loads(stdout)["crosses"][0]["fields"]) == (0, ["hook", "audience"])
    assert pl.read_csv(tmp_path / "out.csv")["hook × audience"].to_list() == [r"why|a\|b", r"free|a\|b", None, None]


def test_cross_keeps_frequent_combinations_and_bins_numbers():
    rows = pl.DataFrame({"kind": ["a"] * 1200 + ["b"] * 2, "bid": np.arange(1202.0)})
    cross = CategoricalEncoder.fit_cross(rows, interaction_frequency=1)
    assert sorted(cross.frequencies) == ["a|0", "a|400", "a|801"]
    new_rows = pl.DataFrame({"kind": ["a", "a", "a", "b"], "bid": [-5.0, 399.0, None, 1201.0]})
    below, inside, *unknown = cross.encode(new_rows)
    assert (below == inside > 0, unknown) == (True, [0, 0])


def test_masking_encoded_fields_equals_clearing_cells(crossed_model_directory):
    model = adwhy.load(crossed_model_directory)
    fitted, table = model.fitted_model, read_table(simulate_clicks(3), model.roles, keep_all_rows=True)
    rows, outcome = fitted.extract_rows(table), fitted.get_outcome(None)
    queries = [
        Query(row, masked_indices)
        for row, size in product(range(3), range(5))
        for masked_indices in combinations(range(4), size)
    ]
    scores = FieldGame(fitted.ensemble, rows, outcome, fitted.backend).score_masked(queries)
    assert scores == pytest.approx(ModelGame(fitted, rows, outcome).score_masked(queries), abs=1e-5)


@pytest.mark.parametrize("size", [0, 1])
def test_glider_keeps_the_planted_sets_without_their_subsets(size):
    def function(x):
        return x.sum(axis=1) + size * (x[:, 0] * x[:, 1] + x[:, 2] * x[:, 4] * x[:, 5])

    crosses_found = run_glider(FunctionGame(function, segment_instance(np.ones(7), np.zeros(7), 0), None, False), 5)
    assert {cross.fields for cross in crosses_found} == ({("x0", "x1"), ("x2", "x4", "x5")} if size else set())


def test_crosses_improve_rates_beside_text():
    rows = simulate_clicks(1600).with_row_index("Ad ID").with_columns(Headline=pl.format("offer {}", "Ad ID"))
    rate = np.where((rows["hook"] == "why") == (rows["audience"] == "=c"), 0.03, 0.01)
    rows = rows.drop("click").with_columns(Impressions=5000, Clicks=np.random.default_rng(0).binomial(5000, rate))
    model = adwhy.fit(rows, field=["hook", "audience", "bid"], crosses=1, encoder="gru", epochs=3)
    assert [cross.fields for cross in model.crosses] == [("hook", "audience")]
    assert np.corrcoef(model.predict(rows)["ctr"], rate)[0, 1] > 0.95
    assert {part.column for part in model.explain(rows[:1]).rows[0].parts} == {"Headline", "hook", "audience", "bid"}


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"crosses": 3}, "crosses.too_few_rows"),
        ({"crosses": 3, "field": "hook"}, "crosses.invalid_field_count"),
        ({"crosses_from": "dcn"}, "models.crosses_required"),
        ({"mixer": "dcn", "text": "hook"}, "models.mixer_without_fields"),
        ({"mixer": "dcn", "wiring": "ikeda2020"}, "models.mixer_conflict"),
    ],
)
def test_invalid_mixer_options_are_rejected(options, code):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.fit(simulate_clicks(100), label="click", **options)
    assert error.value.message.code == code


def test_disk_dataset_yields_each_row_once_per_epoch_shuffled(tmp_path):
    with (tmp_path / "records").open("w+b") as file:
        dataset = DiskDataset(file, 16, np.random.default_rng(0))
        for rows in np.array_split(np.arange(5003), 10):
            dataset.append(to_structured_array({"row": rows}))
        first, second = ([batch["row"] for batch in dataset] for _ in range(2))
    assert len(first) == len(dataset)
    assert sorted(np.concatenate(first)) == sorted(np.concatenate(second)) == list(range(5003))
    assert np.ptp(first[0]) > 2500
    assert set(first[0]) != set(second[0])


def write_parts(rows, directory):
    paths = [directory / f"part {index}.parquet" for index in (1, 2)]
    for path, part in zip(paths, rows.iter_slices(len(rows) // 2), strict=True):
        part.write_parquet(path)
    return paths


def test_log_streams_from_several_files_and_tests_on_last_days(small_memory_limit, tmp_path):
    days = pl.date(2026, 3, 1 + pl.int_range(4000) // 200)
    rows = simulate_clicks(4000).with_columns(date=days, click=pl.when(pl.int_range(4000) % 50 > 0).then("click"))
    model = adwhy.fit(write_parts(rows, tmp_path), label="click", mixer="linear", crosses=1, epochs=4)
    model.save(tmp_path / "model")
    assert (str(model.backtest.tested_from), model.backtest.outcomes["label"].creatives) == ("2026-03-19", 392)
    assert 3300 < model.backtest.creatives < 3528
    assert compute_auc(adwhy.load(tmp_path / "model"), simulate_clicks(1000, seed=1)) > 0.88


def test_interrupted_stream_resumes_to_identical_model(small_memory_limit, tmp_path, monkeypatch):
    paths, test_rows = write_parts(simulate_clicks(2000).sort("click"), tmp_path), simulate_clicks(500, seed=1)
    uninterrupted_model = adwhy.fit(paths, label="click", epochs=4)
    saves, save = [], checkpoints.Checkpoint.save

    def save_and_stop(*arguments):
        saves.append(save(*arguments))
        if len(saves) == 2:
            raise KeyboardInterrupt

    monkeypatch.setenv("ADWHY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(checkpoints, "CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoints.Checkpoint, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        adwhy.fit(paths, label="click", epochs=4)
    assert adwhy.fit(paths, label="click", epochs=4).predict(test_rows).equals(uninterrupted_model.predict(test_rows))
    assert (len(saves), cache.get_cache_usage().checkpoint_bytes) == (4, 0)
    assert compute_auc(uninterrupted_model, test_rows) > 0.88


def test_log_error_names_file_and_row(small_memory_limit, tmp_path):
    first, second = write_parts(simulate_clicks(2000), tmp_path)
    simulate_clicks(2000).with_columns(date=pl.lit("2026-03-01")).write_parquet(second)
    with pytest.raises(adwhy.InputError, match=r"part 1\.parquet has no column 'date'"):
        adwhy.fit([first, second], label="click", date="date")
    second.write_bytes(second.read_bytes()[:-20])
    with pytest.raises(adwhy.InputError, match=r"part 2\.parquet cannot be read"):
        adwhy.fit([first, second], label="click")
    days = pl.when(pl.int_range(2000) == 1900).then(pl.lit("soon")).otherwise(pl.lit("2026-03-01"))
    with pytest.raises(adwhy.InputError, match=r"part 2\.parquet, row 901, column 'date': 'soon'"):
        adwhy.fit(write_parts(simulate_clicks(2000).with_columns(date=days), tmp_path), label="click")
