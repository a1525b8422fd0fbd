"""Fit the rationale extractor: choose its tagger, cross-validate that, and choose its threshold."""

from collections.abc import Sequence

import numpy as np

from adwhy.core import progress
from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.model_config import ModelConfig
from adwhy.data.creatives import MIN_CREATIVE_COUNT, Creatives
from adwhy.data.roles import ColumnRoles
from adwhy.data.table import SourceName
from adwhy.models.backend import Backend, RationaleSpec, RationaleTagger, TaggerName
from adwhy.models.outputs import Rationale, select_rationale_words
from adwhy.models.rationale_extractor import MEMBER_COUNT, RationaleConfig, RationaleExtractor
from adwhy.models.rationale_metrics import build_annotation_mask, compute_word_f1
from adwhy.models.sentence_tagger import fit_sentence_tagger
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.preprocessing.tokenization import split_words
from adwhy.stats.arrays import Bools, Floats, factorize_values
from adwhy.stats.splits import build_grouped_folds

_MIN_DOCUMENT_WORD_COUNT, _MIN_PASSAGE_WORD_COUNT = 100, 4
_CANDIDATE_THRESHOLDS = np.arange(0.1, 0.75, 0.05)
_SENTENCE_RECALL = 0.8
"""Annotators mark only part of a long text's evidence. That biases precision, and so F1, but not recall."""


def fit_rationale_extractor(
    creatives: Creatives,
    roles: ColumnRoles,
    config: ModelConfig,
    backbone_name: str | None,
    backend: Backend,
    table_name: SourceName,
) -> tuple[RationaleExtractor, list[Rationale]]:
    """Return the extractor, and each creative's out-of-fold rationale.

    The second-stage model thus trains on rationales as noisy as those it gets at inference, and no backtested row's
    annotation leaks into its own rationale.
    """
    texts = creatives.rows.inputs[roles.text[0]]
    words = list(map(split_words, texts))
    annotation_masks = list(map(build_annotation_mask, words, creatives.metrics["rationale"].to_list()))
    if (annotated_count := sum(map(np.any, annotation_masks))) < MIN_CREATIVE_COUNT:
        raise InputError(
            Message(
                "training.too_few_rationales",
                source=table_name,
                column=roles.rationale,
                count=int(annotated_count),
                min_count=MIN_CREATIVE_COUNT,
            )
        )
    text_roles = ColumnRoles(text=roles.text, label=roles.label, rationale=roles.rationale)
    preprocessor = Preprocessor.fit(
        texts.to_frame(), text_roles, backbone_name, backend, config.replace(fine_tune=False)
    )
    encoded_rows = preprocessor.encode(texts.to_frame(), backend)
    label_ids = factorize_values(creatives.metrics["label"].to_numpy())
    spec = RationaleSpec(preprocessor, config, int(label_ids.max()) + 1, choose_tagger_name(annotation_masks))
    rng = np.random.default_rng(config.training.seed)
    folds = build_grouped_folds(creatives.duplicate_group_ids, creatives.group_ids, MEMBER_COUNT, rng)

    tagger: RationaleTagger
    with progress.track_progress(Message("training.training_rationale_extractor"), MEMBER_COUNT) as advance:
        if spec.tagger_name == "sentence":
            tagger, probabilities = fit_sentence_tagger(encoded_rows, annotation_masks, label_ids, folds, advance)
            threshold = choose_recall_threshold(probabilities, annotation_masks)
        else:
            from adwhy.training.span_tagger_trainer import SpanTaggerTrainer

            trainer = SpanTaggerTrainer(spec, encoded_rows, annotation_masks, label_ids, backend)
            tagger, probabilities = trainer.train_tagger(folds, rng, advance)
            threshold = choose_f1_threshold(probabilities, annotation_masks)
    rationale_config = RationaleConfig(
        preprocessor=preprocessor, label_count=spec.label_count, threshold=threshold, tagger_name=spec.tagger_name
    )
    rationales = [Rationale(*row, threshold) for row in zip(texts, words, probabilities, strict=True)]
    return RationaleExtractor(rationale_config, tagger), rationales


def choose_tagger_name(annotation_masks: Sequence[Bools]) -> TaggerName:
    """Tag sentences where the texts are long and their annotations are passages, as opposed to terms."""
    masks = [mask for mask in annotation_masks if mask.any()]
    bounds = np.concatenate([np.flatnonzero(np.diff(mask, prepend=False, append=False)) for mask in masks])
    has_passages = np.median(bounds[1::2] - bounds[::2]) >= _MIN_PASSAGE_WORD_COUNT
    return "sentence" if has_passages and np.median([*map(len, masks)]) >= _MIN_DOCUMENT_WORD_COUNT else "span"


def choose_f1_threshold(probabilities: Sequence[Floats], annotation_masks: Sequence[Bools]) -> float:
    def compute_mean_f1(threshold: float) -> float:
        word_masks = [select_rationale_words(row_probabilities, threshold) for row_probabilities in probabilities]
        return float(compute_word_f1(word_masks, annotation_masks).mean())

    return float(max(_CANDIDATE_THRESHOLDS, key=compute_mean_f1))


def choose_recall_threshold(probabilities: Sequence[Floats], annotation_masks: Sequence[Bools]) -> float:
    """Return the threshold that selects `_SENTENCE_RECALL` of the annotated words.

    If the F1 threshold is lower, as where the evidence is easy to find, it is returned instead.
    """
    annotated_probabilities = np.concatenate(probabilities)[np.concatenate(annotation_masks)]
    recall_threshold = float(np.quantile(annotated_probabilities, 1 - _SENTENCE_RECALL))
    return min(recall_threshold, choose_f1_threshold(probabilities, annotation_masks))
