"""`Model.explain` on simulated accounts."""

import polars as pl
import pytest

import adwhy


@pytest.mark.parametrize("outcome", ["ctr", "cvr"])
def test_effect_equals_drop_in_predicted_score_without_the_part(model, account, outcome):
    draft = account.drafts[0].with_columns(Headline=pl.lit("Stylish ｶﾞﾁで５０％ＯＦＦ boots, 無料🎁"))
    (row,) = model.explain(draft, outcome=outcome).rows
    assert row.score == pytest.approx(model.predict(draft, outcome=outcome)["score"].item())
    assert {part.column for part in row.parts} == {"Headline", "Description", "Audience", "Genre"}
    for part in row.parts:
        cell = draft[part.column].item()
        assert (cell[part.start : part.end] if part.is_word else cell) == part.text
        masked_cell = cell[: part.start] + cell[part.end :] if part.is_word else None
        score = model.predict(draft.with_columns(pl.lit(masked_cell).alias(part.column)), outcome=outcome)[
            "score"
        ].item()
        assert part.effect == pytest.approx(row.score - score, abs=1e-3)
    assert sum(part.attention for part in row.parts if part.column == "Headline") == pytest.approx(1, abs=1e-5)


def test_word_effect_depends_on_audience(model, account):
    draft = account.drafts[0].with_columns(Headline=pl.lit("Stylish boots for every day"))
    drafts = pl.concat(draft.with_columns(Audience=pl.lit(name)) for name in ("Students", "Parents", "Retirees"))
    assert [row.parts[0].effect for row in model.explain(drafts).rows] == pytest.approx([0.4, 0, -0.4], abs=0.2)


@pytest.mark.usefixtures("single_member_ensemble", "single_backtest_fold")
@pytest.mark.parametrize("language", ["en", "ja"])
def test_term_effects_recover_true_audience_effects(language, tiny_text_backbone):
    account = adwhy.simulate_account(ads=480, language=language, seed=2)
    term_effects = adwhy.fit(account.daily, encoder=tiny_text_backbone).explain(account.daily).advice
    for true_effect in (effect for effect in account.true_effects if effect.audience):
        key = (true_effect.word, true_effect.audience)
        (term_effect,) = [effect for effect in term_effects if (effect.term, effect.audience) == key]
        assert term_effect.effect == pytest.approx(true_effect.ctr, abs=0.2)
    true_words = [effect.word for effect in account.true_effects]
    assert all(any(word in effect.term for word in true_words) for effect in term_effects[:6])


def test_term_effects_count_ads_not_days(model, account):
    (term_effect,) = [effect for effect in model.explain(account.daily).advice if effect.term == "standard"]
    ads = account.daily.filter(pl.col("Headline").str.contains("(?i)standard")).select(
        "Ad set name", "Headline", "Description"
    )
    assert term_effect.effect < 0
    assert (term_effect.ads, term_effect.past_ads) == (ads.n_unique(), ads.drop("Ad set name").n_unique())
