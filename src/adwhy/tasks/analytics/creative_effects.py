"""Estimate the effects of words, tags, image regions and video seconds on a sample of an account's ads."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from adwhy.core.cache import hash_text
from adwhy.core.errors import InsufficientDataError
from adwhy.core.messages import Message
from adwhy.core.results import RowExplanation, TermEffect
from adwhy.data.roles import ColumnRoles
from adwhy.explain.cells import MAX_ENCODED_WORD_COUNT, count_encoded_words
from adwhy.explain.term_effects import MIN_TERM_AD_COUNT
from adwhy.models.fitted_model import FittedModel
from adwhy.preprocessing.tokenization import split_words
from adwhy.stats import intervals
from adwhy.tasks.analytics.results import CreativeEffects, RegionEffect
from adwhy.tasks.analytics.sampled_effects import SampledAds
from adwhy.tasks.drafts import ReferenceAd, ReferenceAds, RowCells, build_draft_table, get_rate_outcome
from adwhy.tasks.explain import explain_rows

_MAX_AD_COUNT, _MAX_FILE_COUNT = 600, 24
"""Each removal of a region encodes its image again, so only some files of each column are explained."""
_IMAGE_EXAMPLE_COUNT = 4
_MIN_PHRASE_EFFECT_RATIO = 1.5


def compute_creative_effects(
    model: FittedModel, reference_ads: ReferenceAds, ads: Sequence[ReferenceAd]
) -> CreativeEffects:
    roles = model.metadata.roles
    # A hash orders the ads, so that next week's report samples mostly the same ones and finds their texts cached.
    sample = sorted((ad.cells for ad in ads), key=lambda cells: _hash_ad(cells, roles))[:_MAX_AD_COUNT]
    if not sample:
        raise InsufficientDataError(Message("analytics.matches_baseline"))
    outcome = get_rate_outcome(model)
    rows = model.extract_rows(build_draft_table([cells | dict.fromkeys(roles.media) for cells in sample]))
    sampled_ads = SampledAds(model, outcome, rows)
    fields = [column for column in roles.field if column in reference_ads.categories_by_column]
    # If the audiences are the model's only inputs, they are reported as tags.
    has_only_audiences = set(roles.inputs) <= set(reference_ads.audience_columns)
    tag_columns = [column for column in fields if has_only_audiences or column not in reference_ads.audience_columns]
    audience_columns = [column for column in fields if column not in tag_columns]
    tag_effects = {
        column: sampled_ads.estimate_tag_effects(column, Counter(ad.cells[column] for ad in ads), audience_columns)
        for column in tag_columns
    }
    has_advice = model.metadata.backtest.outcomes[outcome.name].beats_baseline
    media_sample = _sample_media_ads(sample, roles)
    media_explanation = explain_rows(model, build_draft_table(media_sample), outcome=None) if media_sample else None
    row_by_image = {
        preview.name: row
        for row in (media_explanation.rows if media_explanation else ())
        for column, preview in row.previews.items()
        if column in roles.image
    }
    image_rows = list(row_by_image.values())
    return CreativeEffects(
        outcome=outcome.name,
        ad_count=len(sample),
        term_effects=drop_redundant_phrases(sampled_ads.estimate_term_effects() if has_advice else ()),
        tag_effects={column: effects for column, effects in tag_effects.items() if effects},
        region_effects=_compute_region_effects(image_rows),
        image_examples=tuple(sorted(image_rows, key=_compute_max_region_effect, reverse=True)[:_IMAGE_EXAMPLE_COUNT]),
        importance_by_second=media_explanation.seconds if media_explanation else (),
        video_count=len({ad[column] for ad in media_sample for column in roles.video} - {None}),
        is_randomized=model.metadata.config.outcomes.randomised,
    )


def drop_redundant_phrases(term_effects: Sequence[TermEffect]) -> tuple[TermEffect, ...]:
    """Drop each phrase whose effect is mostly that of a term within it: "our standard range" for "standard"."""
    padded_terms = {effect: f" {' '.join(word.text for word in split_words(effect.term))} " for effect in term_effects}
    return tuple(
        phrase
        for phrase in term_effects
        if not any(
            term.term != phrase.term
            and padded_terms[term] in padded_terms[phrase]
            and (None in (term.audience, phrase.audience) or term.audience == phrase.audience)
            and 0 < phrase.effect / term.effect < _MIN_PHRASE_EFFECT_RATIO
            for term in term_effects
        )
    )


def _hash_ad(cells: RowCells, roles: ColumnRoles) -> str:
    """A file counts by its name, so that the sample does not depend on the export's directory."""
    return hash_text(repr(cells | {column: Path(str(cells[column])).name for column in roles.media}))


def _sample_media_ads(ads: Sequence[RowCells], roles: ColumnRoles) -> list[RowCells]:
    """Return the first ad of each file. A file beyond `_MAX_FILE_COUNT` is removed from its ad."""
    sample: list[RowCells] = []
    files_by_column: dict[str, set[object]] = {column: set() for column in roles.media}
    word_count = 0
    for cells in ads if roles.media else ():
        new_files = {
            column: cells[column]
            for column, files in files_by_column.items()
            if cells[column] and cells[column] not in files and len(files) < _MAX_FILE_COUNT
        }
        if not new_files:
            continue
        word_count += count_encoded_words(str(cells[column]) for column in roles.text)
        if sample and word_count > MAX_ENCODED_WORD_COUNT:
            break
        for column, path in new_files.items():
            files_by_column[column].add(path)
        sample.append(cells | {column: None for column, files in files_by_column.items() if cells[column] not in files})
    return sample


def _compute_region_effects(rows: Sequence[RowExplanation]) -> tuple[RegionEffect, ...]:
    row_effects_by_position: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row_index, row in enumerate(rows):
        for part in row.parts:
            if part.box:
                row_effects_by_position[part.text][row_index].append(part.effect)
    return tuple(
        RegionEffect(
            position, intervals.estimate_mean(np.array(list(map(np.mean, row_effects.values())))), len(row_effects)
        )
        for position, row_effects in row_effects_by_position.items()
        if len(row_effects) >= MIN_TERM_AD_COUNT
    )


def _compute_max_region_effect(row: RowExplanation) -> float:
    return max(abs(part.effect) for part in row.parts if part.box)
