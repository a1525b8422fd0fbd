import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

import adwhy
from adwhy.simulate.experiments import treated_users
from adwhy.stats.experiments.uplift import compute_qini_curve, estimate_qini_coefficient

COLUMN_OPTIONS = {"field": ["visits", "tenure", "age", "plan"], "metric": "spend"}
USERS, TRUE_EFFECTS = treated_users(users=3000)


def test_randomized_test_ranks_new_users_by_effect():
    new_users, effect = treated_users(users=500, seed=1)
    result = adwhy.target(USERS, rank=new_users.drop("treated", "spend"), **COLUMN_OPTIONS)
    assert result.beats_random
    assert (result.treated, result.control) == ("true", "false")
    assert result.average_effect.value == pytest.approx(TRUE_EFFECTS.mean(), abs=0.1)
    assert spearmanr(result.ranked["rank"], effect)[0] < -0.85
    assert np.abs(result.ranked["effect"].to_numpy() - effect).mean() < 0.2
    assert next(segment.value for segment in result.segments if segment.column == "plan") == "family"


def test_lower_is_better_ranks_largest_decrease_first():
    result = adwhy.target(
        USERS.with_columns(complaints=30 - pl.col("spend")), **COLUMN_OPTIONS | {"metric": "complaints"}
    )
    assert "an effect or gain is a fall" in repr(result)
    assert result.average_effect.value == pytest.approx(TRUE_EFFECTS.mean(), abs=0.1)
    assert spearmanr(result.ranked["rank"], TRUE_EFFECTS)[0] < -0.8


def test_proxy_recovers_ranking_under_confounding():
    users, effect = treated_users(users=6000, confounding=1.0)
    result = adwhy.target(users, proxy="treated", **COLUMN_OPTIONS)
    assert result.beats_random
    assert any(check.survived for check in result.checks)
    assert spearmanr(result.ranked["effect"], effect)[0] > 0.8


@pytest.mark.parametrize("options", [{}, {"proxy": "treated"}])
def test_constant_effect_does_not_beat_random(options):
    users, _ = treated_users(users=3000, spread=0, confounding=float(bool(options)))
    result = adwhy.target(users, **options, **COLUMN_OPTIONS)
    assert not result.beats_random
    assert result.ranked["effect"].std() < 0.05
    assert not any(check.survived for check in result.checks)
    assert result.ranked["rank"].has_nulls() == bool(options)


@given(st.lists(st.floats(-5, 5), min_size=20, max_size=20), st.permutations(range(20)))
def test_qini_coefficient_equals_area_under_curve(gains, scores):
    gains, scores = np.array(gains), np.array(scores, dtype=float)
    heights = np.append(0, gains[np.argsort(-scores)].cumsum()) / 20
    assert [point.value for point in compute_qini_curve(scores, gains).values()] == pytest.approx(heights, abs=1e-9)
    area = np.trapezoid(heights, dx=1 / 20) - gains.mean() / 2
    assert estimate_qini_coefficient(scores, gains, is_cross_fitted=False)[0].value == pytest.approx(area, abs=1e-9)
    assert compute_qini_curve(np.zeros(20), gains)[0.5].value == pytest.approx(gains.mean() / 2, abs=1e-9)


@pytest.mark.parametrize(
    ("table", "options", "code", "parameters"),
    [
        (USERS.drop("age"), {"field": None}, "target.fields_required", {}),
        (USERS, {"field": ["age", "spend"]}, "target.field_is_treatment_or_outcome", {"column": "spend"}),
        (USERS, {"variant": "treated", "proxy": "treated"}, "target.variant_and_proxy", {}),
        (USERS, {"proxy": "plan", "field": "age"}, "target.invalid_proxy", {"column": "plan"}),
        (USERS, {"treated": "maybe"}, "data.unknown_variant", {"name": "maybe"}),
        (USERS.filter("treated"), {}, "target.too_few_users", {"treated_count": 0}),
        (USERS.with_columns(spend=0), {}, "target.constant_outcome", {"metric": "spend"}),
        (USERS.with_columns(user_id=1), {}, "target.not_user_level", {}),
        (USERS.with_columns(pl.col("age") + pl.col("treated")), {}, "target.covariate_imbalance", {"column": "age"}),
        (USERS.with_columns(treated=pl.col("plan") == "pro"), {"proxy": "treated"}, "target.no_overlap", {}),
    ],
)
def test_invalid_input_raises_input_error(table, options, code, parameters):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.target(table, **COLUMN_OPTIONS | options)
    assert error.value.message.code == code
    assert parameters.items() <= error.value.message.parameters.items()


def test_command_writes_outputs_and_escapes_values(run_cli, tmp_path):
    USERS[:1000].with_columns(pl.col("plan").replace("pro", "<b>pro")).write_csv(input_path := tmp_path / "users.csv")
    output_options = ("--out", tmp_path / "out.csv", "--page-out", tmp_path / "out.html")
    output_options += ("--segments-out", tmp_path / "segments.csv")
    exit_code, stdout, _ = run_cli(
        "target", input_path, "--metric", "spend", "--field", "plan", "--field", "tenure", "--json", *output_options
    )
    assert (exit_code, len(json.loads(stdout)["curve"])) == (0, 21)
    assert pl.read_csv(tmp_path / "out.csv").columns == [*USERS.columns, "effect", "rank"]
    segments = json.loads(stdout)["segments"]
    assert pl.read_csv(tmp_path / "segments.csv")["effect"].to_list() == [
        segment["effect"]["value"] for segment in segments
    ]
    page = (tmp_path / "out.html").read_text()
    assert page.count("<svg") == 2
    assert "<b>" not in page
