"""Fit and backtest a model on a table of past ads, or on any labeled table."""

import numpy as np
import polars as pl

from adwhy.core import progress
from adwhy.core.errors import InsufficientDataError
from adwhy.core.messages import Message, log_warning
from adwhy.core.model_config import AdaptationConfig, ModelConfig
from adwhy.data.accounts import resolve_account_role
from adwhy.data.creatives import MIN_CREATIVE_COUNT, Creatives, aggregate_creatives
from adwhy.data.input_rows import build_input_rows, find_numeric_fields
from adwhy.data.role_resolution import resolve_roles
from adwhy.data.roles import ColumnRoles
from adwhy.data.row_weights import resample_by_weight
from adwhy.data.table import SourceName, Table
from adwhy.models.backend import Backend
from adwhy.models.distillation import distill_ensemble
from adwhy.models.fitted_model import FittedModel, ImpressionCosts, ModelMetadata
from adwhy.models.media_validation import validate_table_media
from adwhy.models.mixer_selection import resolve_mixer
from adwhy.models.network_selection import can_omit_backbone
from adwhy.models.outcomes import resolve_outcomes
from adwhy.models.outcomes.label_resolution import check_label_options
from adwhy.models.outcomes.within_group import WithinGroupOutcome
from adwhy.models.outputs import Rationale
from adwhy.models.priors import adapt_prior, check_prior
from adwhy.models.rationale_extractor import replace_creative_texts_with_rationales
from adwhy.models.rationale_metrics import add_rationale_metrics
from adwhy.models.training_checks import check_training_options, resolve_default_pooling
from adwhy.models.training_row_hashes import hash_identifying_cells, hash_rows
from adwhy.preprocessing.backbone_selection import choose_backbone_name
from adwhy.preprocessing.media_groups import group_creatives_by_shared_media
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.tasks.crosses import fit_crosses
from adwhy.tasks.fit.accounts import add_account_departures
from adwhy.tasks.fit.adaptation import NO_ADAPTATION, adapt_preprocessor, check_adaptation
from adwhy.tasks.fit.backtest import run_backtest
from adwhy.tasks.fit.prior_stacking import add_prior_scorer
from adwhy.training.checkpoints import use_checkpoints
from adwhy.training.ensemble_trainer import EnsembleTrainer


def run_fit(
    table: Table,
    explicit_roles: ColumnRoles,
    config: ModelConfig,
    backend: Backend,
    *,
    prior: FittedModel | None = None,
    unlabeled_table: Table | None = None,
    adaptation: AdaptationConfig = NO_ADAPTATION,
    skip_bad_media: bool = False,
) -> FittedModel:
    roles = resolve_account_role(table, resolve_roles(table, explicit_roles))
    config = resolve_default_pooling(config, roles)
    check_adaptation(adaptation, config, roles)
    has_unlabeled_rows = unlabeled_table is not None and not adaptation.adapt
    check_training_options(config, roles, table.name, has_unlabeled_rows=has_unlabeled_rows)
    check_label_options(roles, config)
    config = resolve_mixer(config, roles, table.name, len(table.cells))
    table = validate_table_media(table, roles, config, backend, skip_bad_media=skip_bad_media)
    numeric_fields = find_numeric_fields(table, roles) - {roles.account}
    unlabeled_inputs = None
    if unlabeled_table:
        unlabeled_table = validate_table_media(unlabeled_table, roles, config, backend, skip_bad_media=skip_bad_media)
        unlabeled_inputs = build_input_rows(unlabeled_table, roles, numeric_fields).deduplicate_rows()[0].inputs
    creatives = aggregate_creatives(table, roles, numeric_fields)
    _check_sufficient_creatives(creatives, roles, table.name)
    creatives = group_creatives_by_shared_media(creatives, roles)
    creatives = creatives.take(resample_by_weight(creatives.metrics, config.training.seed))
    outcomes = resolve_outcomes(creatives, config, table.name)
    if prior:
        check_prior(prior, roles, outcomes)
    row_hashes = np.unique(hash_rows(creatives.rows, roles))
    cell_hashes = (
        hash_identifying_cells(creatives, roles) if isinstance(outcomes[0], WithinGroupOutcome) else row_hashes[:0]
    )

    label_count = creatives.metrics["label"].n_unique() if roles.label else 0
    backbone_name = choose_backbone_name(config, roles, creatives.rows.inputs, label_count)
    rationale_extractor = None
    rationales: list[Rationale] = []
    if roles.rationale:
        from adwhy.training.rationale_trainer import fit_rationale_extractor

        rationale_extractor, rationales = fit_rationale_extractor(
            creatives, roles, config, backbone_name, backend, table.name
        )
        creatives = replace_creative_texts_with_rationales(creatives, rationales)

    if (
        roles.text == (table.get_role_column("ad_name"),)
        and can_omit_backbone(config, roles, len(creatives))
        and not adaptation.adapt
    ):
        backbone_name = None
    preprocessor = Preprocessor.fit(creatives.rows.inputs, roles, backbone_name, backend, config)
    if adaptation.adapt:
        preprocessor = adapt_preprocessor(
            preprocessor, [creatives.rows.inputs, unlabeled_inputs], adaptation, config, backend
        )
        unlabeled_inputs = unlabeled_inputs if config.training.perturb.endswith("vat") else None
    preprocessor = preprocessor if unlabeled_inputs is None else preprocessor.extend_lexicon(unlabeled_inputs)
    training_frames = (creatives.rows.inputs, creatives.metrics, creatives.daily_metrics, unlabeled_inputs)
    with use_checkpoints(config, preprocessor, backend, *map(_hash_frame, training_frames)):
        preprocessor = fit_crosses(preprocessor, config, outcomes, creatives, backend)
        unlabeled_rows = None if unlabeled_inputs is None else preprocessor.encode(unlabeled_inputs, backend)
        encoded_rows = preprocessor.encode(creatives.rows.inputs, backend)
        trainer = EnsembleTrainer(preprocessor, config, outcomes, encoded_rows, backend, unlabeled_rows)
        all_indices, member_count = np.arange(len(creatives)), trainer.choose_member_count()
        adapted_prior = (
            adapt_prior(prior, creatives, roles, outcomes, preprocessor, encoded_rows, backend) if prior else None
        )
        backtest, outcomes = run_backtest(trainer, outcomes, creatives, roles.account, adapted_prior)
        with progress.track_progress(Message("fit.progress_training"), member_count) as advance:
            ensemble = trainer.train_ensemble(creatives, all_indices, member_count, advance)
    ensemble = add_account_departures(ensemble, roles.account, creatives, encoded_rows, all_indices)
    ensemble = add_prior_scorer(ensemble, adapted_prior, backtest) if adapted_prior else ensemble
    if len(config.training.epsilon) > 1:
        log_warning(Message("fit.epsilon_selected", epsilon=ensemble.epsilon[0]))
    metadata = ModelMetadata(
        roles=roles,
        config=config.replace(epsilon=ensemble.epsilon),
        preprocessor=preprocessor,
        numeric_fields=tuple(sorted(numeric_fields)),
        outcomes=tuple(ensemble.fit_intercepts(outcomes, creatives, trainer.encoded_rows, all_indices)),
        impression_costs=_compute_impression_costs(creatives),
        backtest=add_rationale_metrics(backtest, rationales, creatives),
        rationale_config=rationale_extractor.rationale_config if rationale_extractor else None,
    )
    distilled_text = distill_ensemble(ensemble, creatives, encoded_rows)
    return FittedModel(metadata, ensemble, backend, rationale_extractor, row_hashes, cell_hashes, distilled_text)


def _hash_frame(frame: pl.DataFrame | None) -> object:
    return None if frame is None else frame.with_row_index("(row)").hash_rows().bitwise_xor()


def _check_sufficient_creatives(creatives: Creatives, roles: ColumnRoles, table_name: SourceName) -> None:
    distinct_count = len(np.unique(creatives.duplicate_group_ids))
    if distinct_count < MIN_CREATIVE_COUNT:
        raise InsufficientDataError(
            Message("fit.too_few_ads", source=table_name, count=distinct_count, min_count=MIN_CREATIVE_COUNT)
        )
    if not roles.label and len(np.unique(creatives.group_ids)) == len(creatives):
        raise InsufficientDataError(Message("fit.singleton_groups", source=table_name, columns=roles.within))


def _compute_impression_costs(creatives: Creatives) -> ImpressionCosts | None:
    metrics = creatives.metrics
    if not all(role in metrics and metrics[role].sum() for role in ("spend", "impressions")):
        return None
    spend, impressions = pl.col("spend"), pl.col("impressions")
    cost = spend.filter(impressions.is_not_null()).sum() / impressions.filter(spend.is_not_null()).sum()
    costs = metrics.select(cost.over("context")).to_series()
    cost_by_group = {
        key: group_cost
        for key, group_cost in zip(creatives.rows.group_columns.rows(), costs, strict=False)
        if 0 < group_cost < np.inf
    }
    return ImpressionCosts(account_cost=metrics.select(cost).item(), group_costs=tuple(cost_by_group.items()))
