"""Local interactions, of functions with known coefficients and of a fitted model."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import adwhy


def explain_ones(function, part_count, **options):
    """Explain a row of ones, whose mbatch_sizes value is zero."""
    return adwhy.madex(function, np.ones(part_count), background=np.zeros(part_count), **options)


def get_joint_effects(result, attribute="column"):
    return {tuple(getattr(part, attribute) for part in joint.parts): joint.effect for joint in result.interactions}


def score_polynomial(x):
    return x @ np.linspace(-1, 1, x.shape[1]) + 2 * x[:, 0] * x[:, 3] - 1.5 * x[:, 1] * x[:, 4] * x[:, 5]


@pytest.mark.parametrize(("method", "part_count"), [(None, 6), (None, 39), ("gradient", 12), ("nid", 12)])
def test_effects_equal_polynomial_coefficients(method, part_count):
    result = explain_ones(score_polynomial, part_count, method=method, queries=2500)
    assert get_joint_effects(result) == pytest.approx({("x0", "x3"): 2, ("x1", "x4", "x5"): -1.5}, abs=0.02)
    assert result.effects == pytest.approx(np.linspace(-1, 1, part_count), abs=0.02)
    assert result.method == (method or "exact")
    assert result.additive_fit < 0.95 < 0.999 < result.fit


def test_weak_interaction_is_returned_but_not_printed():
    def score_texts(texts):
        return [len(text.split()) + 0.1 * ("a" in text and "b" in text) for text in texts]

    result = adwhy.madex(score_texts, "a b c d")
    assert [joint.effect for joint in result.interactions] == pytest.approx([0.1], abs=0.01)
    assert "no interaction matters" in repr(result)


def test_query_count_stays_within_limit():
    batch_sizes = []
    result = explain_ones(lambda x: batch_sizes.append(len(x)) or score_polynomial(x), 39, queries=1200)
    assert sum(batch_sizes) == result.queries <= 1200
    assert explain_ones(score_polynomial, 6).queries == 2**6 + 15


@pytest.mark.parametrize("part_count", [8, 30])
def test_noisy_additive_score_rarely_yields_interactions(part_count):
    rng = np.random.default_rng(0)
    results = [
        explain_ones(lambda x: x.sum(axis=1) + rng.normal(0, 0.3, len(x)), part_count, seed=seed) for seed in range(20)
    ]
    assert sum(bool(result.interactions) for result in results) <= 2


def test_sigmoid_of_additive_score_has_no_interactions():
    def predict_probability(x):
        return expit(x @ np.linspace(-2, 3, 8))

    for function in (
        predict_probability,
        lambda x: np.column_stack([1 - predict_probability(x), predict_probability(x)]),
    ):
        result = explain_ones(function, 8)
        assert not result.interactions
        assert result.effects == pytest.approx(np.linspace(-2, 3, 8), abs=0.01)
    assert explain_ones(predict_probability, 8, probability=False).interactions


@pytest.mark.parametrize("frame_type", [pl.DataFrame, pd.DataFrame])
def test_effect_matches_scikit_learn_coefficient(frame_type):
    x = np.random.default_rng(0).normal(size=(500, 4))
    table, labels = frame_type(dict(zip("abcd", (x - x.mean(axis=0)).T, strict=True))), x[:, 0] * x[:, 2] + x[:, 1] > 0
    model = make_pipeline(PolynomialFeatures(interaction_only=True), LogisticRegression()).fit(table, labels)
    result = adwhy.madex(model.predict_proba, {"a": 2.0, "b": 0.0, "c": -1.0, "d": 0.0}, background=table, label=1)
    coefficient = model[1].coef_[0, list(model[0].get_feature_names_out()).index("a c")]
    assert get_joint_effects(result) == pytest.approx({("a", "c"): -2 * coefficient}, rel=0.01)


def test_masked_category_and_missing_value_take_baseline_values():
    table = pd.DataFrame({"plan": pd.Categorical(["free", "free", "team"]), "age": [20.0, 40.0, np.nan], "same": 1})
    result = adwhy.madex(lambda rows: 3 * (rows.plan == "team") * rows.age.isna(), table[2:], background=table)
    assert get_joint_effects(result) == pytest.approx({("plan", "age"): 3}, abs=0.02)


def test_pipeline_interactions_keep_word_offsets():
    def pipeline(texts):
        probabilities = (expit(("good" in text) * (2 - 5 * ("not" in text))) for text in texts)
        return [{"label": "yes" if p >= 0.5 else "no", "score": max(p, 1 - p)} for p in probabilities]

    result = adwhy.madex(pipeline, "It is not  very good.")
    assert result.about == "log-odds of no"
    assert get_joint_effects(result, "start") == pytest.approx({(6, 16): 5}, abs=0.02)
    assert "“not” + “good”" in str(result)


def test_image_regions_interact():
    def score_images(images):
        return [(image.getpixel((5, 5))[0] > 99) * image.getpixel((85, 55))[0] for image in images]

    pixels = np.zeros((60, 90, 3), dtype=np.uint8)
    pixels[5, 5] = pixels[55, 85] = 255
    image = Image.fromarray(pixels)
    result = adwhy.madex(score_images, image)
    (first, last), faded_image = result.interactions[0].parts, result.picture(image)
    assert (len(result.interactions), first.box[:2], last.box[2:]) == (1, (0, 0), (90, 60))
    assert [faded_image.getpixel(point)[0] for point in ((0, 0), (45, 30), (89, 59))] == [0, 191, 0]


@pytest.mark.parametrize("text", ["", "one", "all the same"])
def test_constant_score_has_no_interactions(text):
    assert adwhy.madex(lambda texts: [1.0] * len(texts), text).interactions == ()


@pytest.mark.parametrize(
    ("function", "part_count", "options", "code", "parameters"),
    [
        (lambda x: x.sum(), 4, {}, "madex.invalid_output_shape", {"shape": "()", "count": 16}),
        (lambda x: x.T, 4, {}, "madex.invalid_output_shape", {"shape": "(4, 16)", "count": 16}),
        (lambda x: ["yes"] * len(x), 4, {}, "madex.output_not_numeric", {}),
        (lambda x: np.where(x[:, 2], 1, np.nan), 4, {}, "madex.masked_output_not_finite", {"names": ["x2"]}),
        (lambda x: x, 4, {"label": 7}, "madex.invalid_label_index", {"label": 7, "count": 4}),
        (score_polynomial, 301, {}, "madex.too_many_parts", {"count": 301, "max_count": 300}),
        (score_polynomial, 39, {"queries": 100}, "madex.too_few_queries", {"min_query_count": 328}),
        (score_polynomial, 6, {"probability": True}, "madex.not_probabilities", {}),
    ],
)
def test_madex_rejects_invalid_function_or_options(function, part_count, options, code, parameters):
    with pytest.raises(adwhy.InputError) as error:
        explain_ones(function, part_count, **options)
    assert error.value.message.code == code
    assert parameters.items() <= error.value.message.parameters.items()


def test_command_finds_word_field_interaction_in_image_model(run_cli, tmp_path, tiny_vision_backbone):
    rng, row_count = np.random.default_rng(0), 240
    hook, plan = rng.choice(["free", "new"], row_count), rng.choice(["team", "solo"], row_count)
    for shade in (0, 1):
        Image.effect_mandelbrot((56, 28), (-2, -1, shade, 1), 20).save(tmp_path / f"{shade}.png")
    table = {"copy": [f"{word} plan {index}" for index, word in enumerate(hook)], "plan": plan}
    table |= {"picture": [f"{shade}.png" for shade in rng.integers(2, size=row_count)]}
    table = pl.DataFrame(table | {"y": 4.0 * (hook == "free") * (plan == "team") + rng.normal(0, 0.2, row_count)})
    table.write_csv(tmp_path / "past.csv")
    options = {
        "text": "copy",
        "field": "plan",
        "image": "picture",
        "encoder": "gru",
        "media_encoder": tiny_vision_backbone,
    }
    model = adwhy.fit(tmp_path / "past.csv", value="y", epochs=1, **options)
    model.save(tmp_path / "model")
    (tmp_path / "new.csv").write_text("copy,plan,picture\nfree plan,team,1.png\n,,\nfree plan,team,1.png\n")

    exit_code, stdout, _ = run_cli(
        "madex", tmp_path / "model", tmp_path / "new.csv", "--queries=300", "--out", tmp_path / "o.jsonl"
    )
    first, _, duplicate = map(json.loads, (tmp_path / "o.jsonl").read_text(encoding="utf-8").splitlines())
    assert (exit_code, first) == (0, duplicate)
    assert "“free” + plan=team" in stdout
    assert first["score"] == pytest.approx(model.predict(tmp_path / "new.csv")["score"][0], abs=1e-3)
    assert [part["text"] for part in first["interactions"][0]["parts"]] == ["free", "team"]
    assert first["interactions"][0]["effect"] > 0.5
    assert any("box" in part for part in first["parts"])

    (tmp_path / "long.csv").write_text(f"copy,plan,picture\nfree,team,\n{'word ' * 400},team,\n")
    exit_code, _, stderr = run_cli("madex", tmp_path / "model", tmp_path / "long.csv")
    assert exit_code == 2
    assert "long.csv, row 3: The input has 401 parts" in " ".join(stderr.split())
