"""The editor, the JSON API, the report and `predict` agree on a draft."""

import math
import re

import polars as pl
import pytest

import adwhy
from adwhy.models.backend import load_backend
from adwhy.models.serialization import load_model
from adwhy.tasks.drafts.editor import DraftEditor
from adwhy.tasks.drafts.ranking import add_drafts
from adwhy.tasks.drafts.reference_ads import build_draft_table
from adwhy.tasks.drafts.results import DraftRanking, ReferenceAds

DRAFT = {"Headline": "Standard boots", "Description": "Shop now.", "Audience": "Students", "Genre": "Footwear"}


@pytest.fixture(scope="module")
def editor(fitted_workbench_directory):
    reference_ads = ReferenceAds.model_validate_json(
        (fitted_workbench_directory / "model" / "playbook.json").read_bytes()
    )
    return DraftEditor(load_model(fitted_workbench_directory / "model", load_backend()), reference_ads)


def predict_rate(editor, row):
    return adwhy.Model(editor.model).predict(pl.DataFrame([row]))["ctr"][0]


def rank_saved_drafts(editor, saved_drafts, rows=()):
    table = build_draft_table(rows) if rows else None
    return add_drafts(DraftRanking(editor.reference_ads), editor.model, table, saved_drafts, {}.get)


def test_rate_equals_predict_in_editor_api_and_report(editor, client):
    first_group, *_, last_group = client.get("/api/model").json()["contexts"]
    rows = [DRAFT, DRAFT | first_group, DRAFT | last_group, DRAFT | dict.fromkeys(first_group)]
    expected_rates = [predict_rate(editor, row) for row in rows]
    assert len({round(rate, 5) for rate in expected_rates}) == 3

    ranking = rank_saved_drafts(editor, rows)
    report_rates = [
        draft.explanation.prediction["ctr"] for draft in sorted(ranking.drafts, key=lambda draft: draft.row_number)
    ]
    assert report_rates == pytest.approx(expected_rates, rel=1e-4)
    for row, expected_rate in zip(rows, expected_rates, strict=True):
        result = client.post("/api/predict", json={"rows": [row]}).json()
        assert result["rows"][0]["ctr"] == pytest.approx(expected_rate, rel=1e-4)
        html = client.post("/editor/score", json=row).json()["html"]
        assert re.search('id="rate">(.*?)<', html)[1] == f"{expected_rate:.2%}"


def test_explanation_stops_when_the_page_aborts_its_request(client, monkeypatch):
    connection_states = iter([False, False, True])

    async def is_disconnected(_):
        return next(connection_states)

    with monkeypatch.context() as patch:
        patch.setattr("starlette.requests.Request.is_disconnected", is_disconnected)
        assert client.post("/editor/appraisal", json=DRAFT).json() == {}
    assert "<mark" in client.post("/editor/appraisal", json=DRAFT).json()["marks"]["Headline"]


def test_report_scores_partial_group_beside_saved_full_group(editor):
    ad_sets = pl.DataFrame(editor.list_groups())["Ad set name"]
    row = DRAFT | {"Ad set name": ad_sets.filter(ad_sets.is_unique())[0]}
    ranking = rank_saved_drafts(editor, [DRAFT | editor.list_groups()[0]], [row])

    (uploaded_draft,) = (draft for draft in ranking.drafts if not draft.is_saved)
    assert uploaded_draft.explanation.prediction["ctr"] == pytest.approx(predict_rate(editor, row), rel=1e-4)
    assert uploaded_draft.group_label == row["Ad set name"]


def test_report_lists_every_saved_draft_behind_stronger_uploads(editor):
    uploaded_rows = [DRAFT | {"Headline": "Affordable boots"}] * 210
    saved_drafts = [DRAFT | {"Headline": f"Standard boots {index}"} for index in range(22)]
    saved_drafts += [DRAFT | {"Headline": headline} for headline in ("Total", "Headline")]
    ranking = rank_saved_drafts(editor, saved_drafts, uploaded_rows)

    listed_headlines = {draft.explanation.texts["Headline"] for draft in ranking.drafts if draft.is_saved}
    assert listed_headlines == {draft["Headline"] for draft in saved_drafts}
    assert (len(ranking.drafts), ranking.draft_count) == (10 + 24, 234)


def test_report_lists_saved_drafts_from_a_model_with_other_columns(editor):
    saved_drafts = [
        {"headline": "Warm boots", "Primary text": "Made for snow"},
        {"Title": "Old boots", "Genre": "Shoes"},
    ]
    ranking = rank_saved_drafts(editor, saved_drafts)

    (draft,) = ranking.drafts
    assert (draft.explanation.texts, draft.name) == ({"Headline": "Warm boots", "Description": ""}, "Made for snow")
    assert ranking.unscored_drafts == ("Old boots · Shoes",)
    ranking_without_model = add_drafts(DraftRanking(), None, None, saved_drafts, {}.get)
    assert ranking_without_model.unscored_drafts == ("Warm boots · Made for snow", "Old boots · Shoes")


def test_best_ad_ties_with_its_own_copy(editor):
    best_ad = editor.reference_ads.find_best_ad({"Audience": "Students", "Genre": "Kitchen"})
    assert (best_ad.cells["Audience"], best_ad.cells["Genre"], best_ad.is_running) == ("Students", "Kitchen", True)
    assert abs(best_ad.posterior_residual) > 0.05
    own_copy = {column: best_ad.cells[column] for column in DRAFT}
    retyped_copy = own_copy | {"Headline": f"{own_copy['Headline']} ", "Audience": " students"}

    for draft in (best_ad.cells, own_copy, retyped_copy):
        evaluation = editor.evaluate_draft(draft)
        (ranked_draft,) = rank_saved_drafts(editor, [], [draft]).drafts
        assert evaluation.comparison.reference_rate == pytest.approx(
            evaluation.draft_explanation.prediction["ctr"], rel=1e-3
        )
        assert not ranked_draft.is_selected_for_test
        for comparison in (evaluation.comparison, ranked_draft.comparison):
            assert (comparison.reference_ad, comparison.lift.value, comparison.win_probability) == (
                best_ad,
                pytest.approx(0, abs=1e-3),
                pytest.approx(0.5, abs=1e-2),
            )


def test_different_draft_is_compared_with_best_ads_own_results(editor):
    evaluation = editor.evaluate_draft(DRAFT)
    expected_logit = evaluation.reference_explanation.score + evaluation.comparison.reference_ad.posterior_residual
    assert evaluation.comparison.reference_rate == pytest.approx(1 / (1 + math.exp(-expected_logit)))


def test_api_warns_of_unseen_audience_and_ad_set(client):
    unseen_row = DRAFT | {"Audience": "Martians"}
    rows = [unseen_row, DRAFT | {"Audience": None}, unseen_row, DRAFT | {"Ad set name": "New set"}]
    for route in ("predict", "explain"):
        result = client.post(f"/api/{route}", json={"rows": rows}).json()
        warnings = [(warning["column"], warning["value"], warning["rows"]) for warning in result["warnings"]]
        assert warnings == [("Audience", "Martians", [0, 2]), ("Ad set name", "New set", [3])]
        assert result["rows"][0]["ctr"] == pytest.approx(result["rows"][1]["ctr"])
    (warning,) = client.post("/api/edits", json=unseen_row).json()["warnings"]
    assert "'Martians'" in warning["message"]


def test_api_does_not_warn_of_known_or_blank_values(editor, client):
    rows = [ad.cells for ad in editor.reference_ads.ads]
    rows += [DRAFT | {"Audience": audience} for audience in (" ＳＴＵＤＥＮＴＳ ", "", None)]
    assert client.post("/api/predict", json={"rows": rows}).json()["warnings"] == []


def test_removed_draft_is_restored_even_if_unscorable(client):
    stale_draft = {"Title": "Old boots"}
    assert client.put("/editor/kept", json=stale_draft).status_code == 400
    for _ in range(2):
        html = client.post("/editor/kept", json=stale_draft).json()["html"]
    assert (html.count("data-remove-draft"), "cannot score" in html) == (1, True)
