import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit, softmax

import adwhy
from adwhy.models.outcomes.parent import ParentLabelOutcome

GENRES = {"wear": ["boots", "coats"], "food": ["soup", "bread", "tea"]}
PARENTS = {label: parent for parent, labels in GENRES.items() for label in labels}


@pytest.fixture(scope="module")
def ads():
    """Each text has one word for its genre, and one for the label's index within that genre."""
    rng = np.random.default_rng(0)
    labels = rng.choice(list(PARENTS), 300).tolist()
    words = [
        [f"{PARENTS[label]}ish", ("red", "green", "blue")[GENRES[PARENTS[label]].index(label)], *map(str, noise)]
        for label, noise in zip(labels, rng.integers(30, size=(300, 2)), strict=True)
    ]
    texts = [" ".join(rng.permutation(text_words)) for text_words in words]
    return pl.DataFrame({"text": texts, "kind": labels, "genre": [PARENTS[label] for label in labels]})


@pytest.fixture(scope="module")
def parent_model(ads, tiny_text_backbone):
    return adwhy.fit(ads[:240], label="kind", parent_label="genre", encoder=tiny_text_backbone, epochs=5)


def test_both_levels_are_learned_and_parent_is_not_an_input(parent_model, ads):
    assert parent_model.roles.inputs == ("text",)
    predicted = parent_model.predict(ads[240:].select("text"))
    assert predicted["predicted"].equals(ads["kind"][240:])
    assert predicted["predicted_parent"].equals(ads["genre"][240:])
    for table in (ads[240:], ads[240:].drop("genre")):
        assert parent_model.evaluate(table).outcomes["parent"].metrics["accuracy"].value == 1


def test_word_effects_differ_by_level(parent_model):
    draft = pl.DataFrame({"text": ["foodish 3 green 7"]})
    (label,), (parent,) = (parent_model.explain(draft, outcome=outcome).rows for outcome in ("label", "parent"))
    assert parent.score == pytest.approx(logit(parent_model.predict(draft)["parent_probability"].item()))
    assert parent.parts[0].effect > 3 * abs(parent.parts[2].effect)
    assert label.parts[2].effect > 3 * abs(parent.parts[2].effect)


@pytest.mark.usefixtures("single_member_ensemble", "single_backtest_fold")
@pytest.mark.parametrize("hierarchy", ["single", "simple", "stack", "stack-concat"])
def test_published_hierarchies_learn(ads, hierarchy):
    parent = None if hierarchy == "single" else "genre"
    model = adwhy.fit(ads[:240], text="text", label="kind", parent_label=parent, hierarchy=hierarchy, epochs=10)
    assert model.evaluate(ads[240:]).metrics["accuracy"].value > 0.9
    (row,) = model.explain(pl.DataFrame({"text": ["wearish red"]})).rows
    assert sum(part.attention for part in row.parts) == pytest.approx(1, abs=1e-4)


@given(st.lists(st.floats(-30, 30), min_size=7, max_size=7))
def test_predicted_label_is_under_predicted_parent_for_any_output(outputs):
    parent = ParentLabelOutcome(frequencies=dict.fromkeys(PARENTS, 0.2), parent_by_label=PARENTS)
    label_output, parent_output = np.split(np.array([outputs]), [5], axis=1)
    output = parent.join_outputs(label_output, parent_output)
    probabilities = dict(zip(PARENTS, softmax(output[0]), strict=True))
    predicted = parent.build_prediction_columns(None, output)
    genre = predicted["predicted_parent"].item()
    assert probabilities[max(GENRES[genre], key=probabilities.get)] == pytest.approx(max(probabilities.values()))
    assert predicted["parent_probability"].item() == pytest.approx(sum(map(probabilities.get, GENRES[genre])))


@pytest.mark.parametrize(
    ("genre", "code", "parameters"),
    [
        (
            pl.when(pl.int_range(pl.len()) == 200).then(pl.lit("toys")).otherwise("genre"),
            "models.several_parents",
            {"second": "toys"},
        ),
        (pl.when(pl.col("kind") != "tea").then("genre"), "models.parent_missing", {"label": "tea"}),
        (pl.lit("all"), "models.single_parent", {}),
    ],
)
def test_invalid_parent_tree_is_rejected(ads, genre, code, parameters):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.fit(ads.with_columns(genre=genre), label="kind", parent_label="genre")
    assert error.value.message.code == code
    assert parameters.items() <= error.value.message.parameters.items()


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"parent_label": "genre"}, "data.label_required"),
        ({"label": "kind", "parent_label": "kind"}, "data.duplicate_target_column"),
        ({"label": "kind", "hierarchy": "stack"}, "models.hierarchy_without_parent"),
        ({"label": "kind", "parent_label": "genre", "ordinal": True}, "models.ordinal_with_parent"),
        ({"label": "kind", "parent_label": "genre", "field": "genre"}, "data.outcome_as_input"),
    ],
)
def test_conflicting_label_options_are_rejected(ads, options, code):
    with pytest.raises(adwhy.InputError) as error:
        adwhy.fit(ads, **options)
    assert error.value.message.code == code


@pytest.mark.usefixtures("single_member_ensemble", "single_backtest_fold")
def test_compare_shows_both_models_and_escapes_text(parent_model, ads, run_cli, tmp_path):
    parent_model.save(tmp_path / "nested")
    # Most rows leave the parent blank, and are still trained on.
    ads.with_columns(pl.when(pl.int_range(pl.len()) < 40).then("genre")).write_csv(tmp_path / "ads.csv")
    options = ("--label=kind", "--parent-label=genre", "--hierarchy=simple", "--epochs=1", "--json")
    _, stdout, _ = run_cli("fit", tmp_path / "ads.csv", "--out", tmp_path / "simple", *options)
    assert json.loads(stdout)["creatives"] == len(ads)
    (tmp_path / "drafts.csv").write_text("text\nwearish red <script>\n")
    model_directories = (tmp_path / "nested", tmp_path / "simple")
    assert run_cli("compare", *model_directories, tmp_path / "drafts.csv", "--out", tmp_path / "both.html")[0] == 0
    page = (tmp_path / "both.html").read_text()
    assert all(f"{name}, {level}:" in page for name in ("nested", "simple") for level in ("label", "parent"))
    assert page.count(">wearish</mark>") == 4
    assert "<script>" not in page
