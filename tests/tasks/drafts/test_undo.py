"""Reverting one edit while keeping later typing."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adwhy.tasks.drafts.undo import revert_edit


@pytest.mark.parametrize(
    ("before", "after", "current", "expected"),
    [
        ("Standard boots", "Affordable boots", "Affordable boots for winter", "Standard boots for winter"),
        ("Standard boots", "Affordable boots", "New! Affordable red shoes", "New! Standard red shoes"),
        ("Plain boots for all", "Boots for all", "Boots for everyone", "Plain boots for everyone"),
        ("Try our boots", "Try our cosy boots", "Buy our cosy boots today", "Buy our boots today"),
        ("Our plain boots", "Our boots", "Our boots, reduced", "Our plain boots, reduced"),
        ("Our plain boots", "Our boots", "My boots", "My plain boots"),
        ("普通のブーツ", "格安のブーツ", "🎁格安のブーツが登場", "🎁普通のブーツが登場"),
        ("普通のブーツ", "ブーツ", "ブーツが登場", "普通のブーツが登場"),
        ("Standard boots", "Affordable boots", "Durable boots", None),
        ("Our plain boots", "Our boots", "Something else", None),
    ],
)
def test_undo_reverts_only_the_edit(before, after, current, expected):
    assert revert_edit(before, after, current) == expected


@given(*[st.lists(st.sampled_from(["boots", "our", "the", "普通", "🎁"]), min_size=1).map(" ".join)] * 2)
def test_undo_keeps_text_typed_at_both_ends(before, after):
    if before != after:
        assert revert_edit(before, after, f"#{after}!") == f"#{before}!"
