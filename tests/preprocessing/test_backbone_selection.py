import itertools
import string

import polars as pl
import pytest

from adwhy.core.model_config import (
    DEFAULT_BACKBONE,
    ENGLISH_BACKBONE,
    ENGLISH_SENTENCE_BACKBONE,
    LARGE_MULTILINGUAL_BACKBONE,
    MULTILINGUAL_SENTENCE_BACKBONE,
    ModelConfig,
)
from adwhy.data.roles import ColumnRoles
from adwhy.preprocessing.backbone_selection import choose_backbone_name, choose_layer_groups

DISTINCT_WORDS = ["".join(letters) for letters in itertools.product(string.ascii_lowercase[:14], repeat=3)]
ENGLISH, GERMAN, JAPANESE = "Find the best {} for you", "Jetzt das beste {} kaufen", "今すぐ {} をお試しください"


def choose_for_templates(templates, text_count, roles=None, **options):
    texts = [template.format(word) for template in templates for word in DISTINCT_WORDS[:text_count]]
    roles = ColumnRoles(text="text", **roles or {})
    return choose_backbone_name(ModelConfig.from_options(**options), roles, pl.DataFrame({"text": texts}))


@pytest.mark.parametrize(
    ("templates", "text_count", "options", "expected"),
    [
        ([ENGLISH], 2500, {}, ENGLISH_BACKBONE),
        ([ENGLISH], 300, {}, DEFAULT_BACKBONE),
        ([ENGLISH + " and more" * 100], 2500, {}, DEFAULT_BACKBONE),
        ([GERMAN], 2500, {}, DEFAULT_BACKBONE),
        ([JAPANESE], 2500, {}, DEFAULT_BACKBONE),
        ([ENGLISH, JAPANESE], 2500, {}, DEFAULT_BACKBONE),
        ([ENGLISH], 2500, {"quality": "fast"}, DEFAULT_BACKBONE),
        ([ENGLISH], 2500, {"fine_tune": True}, DEFAULT_BACKBONE),
        ([ENGLISH], 300, {"quality": "best"}, ENGLISH_BACKBONE),
        ([JAPANESE], 300, {"quality": "best"}, LARGE_MULTILINGUAL_BACKBONE),
        ([""], 300, {}, DEFAULT_BACKBONE),
        ([ENGLISH], 2500, {"quality": "best", "encoder": "sample/backbone"}, "sample/backbone"),
        ([ENGLISH], 2500, {"encoder": "gru"}, None),
    ],
)
def test_backbone_follows_language_size_and_options(templates, text_count, options, expected):
    assert choose_for_templates(templates, text_count, **options) == expected


def test_labels_keep_small_backbone_unless_best_is_requested():
    assert choose_for_templates([ENGLISH], 2500, {"label": "label"}) == DEFAULT_BACKBONE
    assert choose_for_templates([ENGLISH], 2500, {"label": "label"}, quality="best") == ENGLISH_BACKBONE
    assert choose_for_templates([JAPANESE], 300, {"label": "label"}, quality="best") == MULTILINGUAL_SENTENCE_BACKBONE


@pytest.mark.parametrize(("label_count", "expected"), [(2, ENGLISH_BACKBONE), (20, ENGLISH_SENTENCE_BACKBONE)])
def test_best_quality_takes_sentence_encoder_for_few_rows_per_label(label_count, expected):
    inputs = pl.DataFrame({"text": map(ENGLISH.format, DISTINCT_WORDS[:1000])})
    config, roles = ModelConfig.from_options(quality="best"), ColumnRoles(text="text", label="label")
    assert choose_backbone_name(config, roles, inputs, label_count) == expected


def test_best_quality_runs_more_layers_of_english_backbone():
    default, best = (
        choose_layer_groups(ENGLISH_BACKBONE, ModelConfig.from_options(quality=quality), ColumnRoles())
        for quality in ("balanced", "best")
    )

    assert default[-1][-1] < best[-1][-1] <= 24
    assert choose_layer_groups(DEFAULT_BACKBONE, ModelConfig(), ColumnRoles()) is None
