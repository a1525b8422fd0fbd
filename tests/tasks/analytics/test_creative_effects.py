"""The selection of an account's term effects."""

from adwhy.core.results import TermEffect
from adwhy.tasks.analytics.creative_effects import drop_redundant_phrases


def test_drop_redundant_phrases_keeps_phrases_that_add_to_their_words():
    effects = {"art": 0.3, "our art range": 0.35, "smart": 0.3, "fine art": 0.6, "no art": -0.3}
    effects |= {"格安": 0.2, "格安のブーツ": 0.2}

    remaining_effects = drop_redundant_phrases([TermEffect(term, effect, 9, 9) for term, effect in effects.items()])

    assert [effect.term for effect in remaining_effects] == ["art", "smart", "fine art", "no art", "格安"]
