"""Measure how far imperceptible perturbations move an image's score and rank in the user's model."""

from dataclasses import replace
from functools import partial

import numpy as np

from adwhy.core import progress
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.data.input_rows import InputRows
from adwhy.data.table import Table
from adwhy.explain.gradients import require_gradient_backend
from adwhy.models.fitted_model import FittedModel
from adwhy.models.outcomes import Outcome
from adwhy.preprocessing.media_input import MediaInput
from adwhy.preprocessing.media_reader import MediaReader
from adwhy.stats.arrays import Floats
from adwhy.stats.intervals import clip_interval, estimate_mean
from adwhy.tasks.robustness.image_perturbations import MAX_PIXEL_DELTA, PERTURBATIONS, PerturbationTarget
from adwhy.tasks.robustness.results import PerturbationEffect, RobustnessResult

_MAX_ORIGINAL_SIDE = 2048


def measure_robustness(
    model: FittedModel, table: Table, *, outcome: str | None, max_image_count: int, seed: int
) -> RobustnessResult:
    """Perturb up to `max_image_count` of the table's images, drawn at random, one at a time."""
    scored_outcome, preprocessor = model.get_outcome(outcome), model.metadata.preprocessor
    if preprocessor.vision_config is None or not model.metadata.roles.image:
        raise InputError(Message("robustness.image_model_required"))
    rows, _ = model.extract_rows(table).deduplicate_rows()
    cells_by_path = {
        path: (image_input, row_index)
        for image_input in preprocessor.media_inputs
        if not image_input.is_video
        for row_index, path in enumerate(rows.inputs[image_input.column])
        if path
    }
    if not cells_by_path:
        raise InputError(Message("robustness.no_images", source=table.name))
    output = model.predict_outputs(rows).outputs[scored_outcome.name]
    scores = scored_outcome.compute_scores(rows, output, output)

    rng, reader = np.random.default_rng(seed), MediaReader(preprocessor.vision_config, model.backend)
    cells = list(cells_by_path.values())
    sample = [cells[index] for index in rng.permutation(len(cells))[:max_image_count]]
    score_shifts, rank_shifts = np.zeros((2, len(PERTURBATIONS), len(sample)))
    with progress.track_progress(Message("robustness.progress"), len(sample)) as advance:
        for sample_index, (image_input, row_index) in enumerate(sample):
            ad_row, other_scores = rows.take(np.array([row_index])), np.delete(scores, row_index)
            target = _build_perturbation_target(model, scored_outcome, reader, ad_row, image_input, output[row_index])
            score = target.score_image(target.input_image)
            new_scores = np.array([target.score_image(perturb(target, rng)) for perturb in PERTURBATIONS.values()])
            passed_mask = (other_scores < score) != (other_scores < new_scores[:, None])
            score_shifts[:, sample_index] = np.abs(new_scores - score)
            rank_shifts[:, sample_index] = passed_mask.sum(axis=1) / max(1, len(other_scores))
            advance(1)
    effects = tuple(map(_summarize_shifts, PERTURBATIONS, score_shifts, rank_shifts))
    return RobustnessResult(scored_outcome.name, len(sample), len(rows), float(scores.std()), MAX_PIXEL_DELTA, effects)


def _summarize_shifts(perturbation_name: str, score_shifts: Floats, rank_shifts: Floats) -> PerturbationEffect:
    return PerturbationEffect(
        change=perturbation_name,
        score=clip_interval(estimate_mean(score_shifts), 0, np.inf),
        most_score=float(score_shifts.max()),
        rank=clip_interval(estimate_mean(rank_shifts), 0, 1),
        most_rank=float(rank_shifts.max()),
    )


def _build_perturbation_target(
    model: FittedModel,
    outcome: Outcome,
    reader: MediaReader,
    ad_row: InputRows,
    image_input: MediaInput,
    unperturbed_output: Floats,
) -> PerturbationTarget:
    """`ad_row` has one row, and `unperturbed_output` is the model's output for it."""
    media = model.metadata.preprocessor.read_media(ad_row.inputs, model.backend)
    path = ad_row.inputs[image_input.column].item()
    (frame_features,) = filter(None, media[image_input.column])
    pixel_feature_count = sum(reader.vision_config.feature_group_sizes)
    word_features = frame_features.features[0, pixel_feature_count:]

    def score_features(features: Floats) -> Floats:
        variants = ad_row.take(np.zeros(len(features), dtype=int))
        variant_media = {column: list(files) * len(features) for column, files in media.items()}
        variant_media[image_input.column] = [
            replace(frame_features, features=np.append(vector, word_features)[None]) for vector in features
        ]
        output = model.predict_outputs(variants, media=variant_media).outputs[outcome.name]
        return outcome.compute_scores(variants, output, np.tile(unperturbed_output, (len(features), 1)))

    resized = reader.decode_file(path, is_video=False)
    original = reader.decode_file(path, is_video=False, image_size=min(max(resized.original_size), _MAX_ORIGINAL_SIDE))
    backend = require_gradient_backend(model.backend)
    return PerturbationTarget(
        original_image=original.frames[0],
        input_image=resized.frames[0],
        backbone=reader.backbone,
        score_features=score_features,
        feature_stds=np.array(image_input.stds[:pixel_feature_count]),
        compute_gradient=partial(backend.compute_pixel_gradient, reader.vision_config.backbone),
    )
