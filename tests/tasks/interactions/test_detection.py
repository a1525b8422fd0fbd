"""Interaction detection on simulated tables with known interactions."""

import json
from itertools import combinations

import numpy as np
import polars as pl
import pytest
import torch
from scipy.special import expit

import adwhy
from adwhy.nn.batched_mlp import BatchedMLP
from adwhy.training.interaction_learner import InteractionNetwork
from adwhy.training.interaction_strengths import compute_interaction_strengths


def simulate_inputs(row_count, seed=0, correlation=0.0):
    covariance = correlation ** np.abs(np.subtract.outer(range(5), range(5)))
    rng = np.random.default_rng(seed)
    return pl.DataFrame(rng.multivariate_normal(np.zeros(5), covariance, row_count), schema=list("abcde")), rng


def list_significant_features(result):
    return {interaction.features for interaction in result.significant}


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    """A CSV file with a product, a slope that depends on a category, a constant column and missing values."""
    table, rng = simulate_inputs(700)
    plan = pl.Series(rng.choice(["free", "team", "firm"], len(table)))
    y = pl.col("a") * pl.col("b") + pl.col("c") * (plan == "team") + pl.col("d") ** 2 + rng.normal(0, 0.3, len(table))
    table = table.with_columns(plan=plan, same=1, y=y, a=table["a"].set(pl.Series(rng.random(len(table)) < 0.1), None))
    table.write_csv(path := tmp_path_factory.mktemp("messy") / "messy.csv")
    return path


def test_command_finds_exactly_the_planted_pairs(run_cli, table_path, tmp_path):
    exit_code, stdout, _ = run_cli(
        "interactions", table_path, "--value", "y", "--json", "--out", tmp_path / "page.html"
    )
    result = json.loads(stdout)
    assert exit_code == 0
    assert [interaction["features"] for interaction in result["pairs"] if interaction["significant"]] == [
        ["a", "b"],
        ["c", "plan"],
    ]
    assert not any(interaction["significant"] for interaction in result["sets"])
    assert len(result["pairs"]) == 15
    assert list(result["left_out"]) == ["same"]
    # The root mean square of a * b is 1, and that of c * (team - 1/3) is sqrt(2/9).
    assert [interaction["strength"] for interaction in result["pairs"][:2]] == pytest.approx(
        [0.95, (2 / 9) ** 0.5], rel=0.2
    )
    first, *_, last = result["pairs"][0]["shape"]
    assert min(first["effect"], last["effect"]) > 1
    assert (tmp_path / "page.html").read_text(encoding="utf-8").count("<svg") == 3


def test_additive_label_with_correlated_inputs_has_no_interactions():
    table, rng = simulate_inputs(1500, correlation=0.8)
    probabilities = expit(2 * table["a"] + table["b"] ** 2 - 1.5 * table["c"].abs()).to_numpy()
    assert not adwhy.interactions(table.with_columns(y=rng.random(len(table)) < probabilities), label="y").significant


@pytest.mark.parametrize("method", ["products", "smooth"])
def test_three_way_product_is_one_set(method, monkeypatch):
    monkeypatch.setattr("adwhy.tasks.interactions.torch_smooth._TRAINING_STAGES", [(300, 1e-2)])
    table, rng = simulate_inputs(1000)
    y = pl.col("a") * pl.col("c") * pl.col("e") + pl.col("b") + rng.normal(0, 0.2, len(table))
    result = adwhy.interactions(table.with_columns(y=y), value="y", method=method)
    assert [interaction.features for interaction in result.sets if interaction.significant] == [("a", "c", "e")]
    assert not any({"b", "d"} & set(features) for features in list_significant_features(result))


def test_label_that_depends_only_on_a_product_is_found():
    table, rng = simulate_inputs(800)
    is_positive = rng.random(len(table)) < expit(2 * table["a"] * table["e"]).to_numpy()
    label = np.where(table["c"] > 1, "other", np.where(is_positive, "up", "down"))
    assert list_significant_features(adwhy.interactions(table.with_columns(y=label), label="y")) == {("a", "e")}


def test_rare_extreme_value_does_not_inflate_a_strength():
    table, rng = simulate_inputs(3000)
    level = np.append(rng.integers(3, size=len(table) - 3), [9] * 3)
    y = pl.col("a") * pl.col("b") + pl.col("c") * level / 10 + rng.normal(0, 0.3, len(table))
    strongest, second, *_ = adwhy.interactions(table.with_columns(level=level, y=y), value="y").pairs
    assert (strongest.features, second.features) == (("a", "b"), ("c", "level"))
    assert second.strength == pytest.approx(level.std() / 10, rel=0.25)


def test_export_word_by_audience_interaction_is_found():
    rng, ad_count = np.random.default_rng(0), 400
    hooks, audience = rng.choice(["why", "new", "free", "try"], ad_count), rng.choice(["Female", "Male"], ad_count)
    rate = expit(
        -4 + 0.3 * (hooks == "new") + 0.6 * (hooks == "free") * (audience == "Male") + rng.normal(0, 0.1, ad_count)
    )
    export = {
        "Ad name": [f"ad {index}" for index in range(ad_count)],
        "Headline": [f"{word} thing{index}" for index, word in enumerate(hooks)],
    }
    export |= {"Gender": audience, "Impressions": [20_000] * ad_count, "Clicks": rng.binomial(20_000, rate)}
    result = adwhy.interactions(pl.DataFrame(export))
    assert (result.outcome, list_significant_features(result)) == ("ctr", {("free", "Gender")})


def test_nid_ranks_planted_pair_first_and_cutoff_keeps_it():
    table, rng = simulate_inputs(600)
    y = pl.col("b") * pl.col("d") + pl.col("a") + rng.normal(0, 0.3, len(table))
    result = adwhy.interactions(table.with_columns(y=y), value="y", method="nid", cutoff=True)
    assert result.pairs[0].features == result.cutoff[0] == ("b", "d")
    assert list_significant_features(result) == {("b", "d")}


@pytest.mark.parametrize(
    ("average", "average_pair"),
    [
        ("min", min),
        ("harmonic", lambda a, b: 2 * a * b / (a + b)),
        ("geometric", lambda a, b: (a * b) ** 0.5),
        ("mean", lambda a, b: (a + b) / 2),
        ("rms", lambda a, b: ((a * a + b * b) / 2) ** 0.5),
        ("max", max),
    ],
)
def test_nid_strengths_match_published_formula(average, average_pair):
    torch.manual_seed(0)
    mlp = BatchedMLP(torch.ones(1, 4), [6, 3, 1], torch.relu)
    first, second, last = (interaction[0].detach().abs().numpy() for interaction in mlp.get_masked_weights())
    pairs, sets = compute_interaction_strengths(InteractionNetwork(mlp, torch.arange(4)), average)
    for i, j in combinations(range(4), 2):
        unit_strengths = [average_pair(first[i, unit], first[j, unit]) * (second[unit] @ last)[0] for unit in range(6)]
        assert pairs[i, j] == pytest.approx(sum(unit_strengths), rel=1e-4)
    assert not any(set(later) <= set(earlier) for earlier, later in combinations(sets, 2))


@pytest.mark.parametrize(
    ("field_count", "options", "code", "parameters"),
    [
        (201, {}, "interactions.too_many_fields", {"count": 201, "max_count": 200}),
        (1, {}, "interactions.too_few_features", {"count": 1}),
        (3, {"cutoff": True}, "interactions.nid_required", {}),
        (3, {"without": "nope"}, "data.unknown_column", {"column": "nope"}),
    ],
)
def test_invalid_search_is_rejected(field_count, options, code, parameters):
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(40, field_count + 1)))
    with pytest.raises(adwhy.InputError) as error:
        adwhy.interactions(table, value="column_0", **options)
    assert error.value.message.code == code
    assert parameters.items() <= error.value.message.parameters.items()
