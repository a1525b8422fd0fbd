"""Add a prior to an account's own model, with a weight that the backtest learns.

The own model is fitted without the prior, so a prior that gets no weight leaves exactly the model without it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adwhy.core.results import Backtest, OutcomeEvaluation, PriorContribution
from adwhy.data.creatives import Creatives
from adwhy.models.ensemble import Combiner, Ensemble
from adwhy.models.outcomes import HeldOutPredictions, Outcome
from adwhy.models.outcomes.preference import PreferenceOutcome
from adwhy.models.outcomes.within_group import RateOutcome, ValueOutcome
from adwhy.models.priors import AdaptedPrior
from adwhy.stats.arrays import Floats, Ints, center_within_groups, factorize_values
from adwhy.stats.prior_weights import (
    HeldOutScores,
    PriorPosterior,
    StackingWeights,
    compute_stacking_weights,
    estimate_prior_posterior,
)
from adwhy.stats.score_test import SIGNIFICANCE_LEVEL, ScoreTestResult, run_within_group_score_test

StackableOutcome = RateOutcome | ValueOutcome | PreferenceOutcome

_MIN_WITHIN_GROUP_STD_FRACTION = 0.3
"""Of the scores' total standard deviation. It bounds the weight of a prior that hardly varies within groups."""
_MAX_PRIOR_TEST_FRACTION = 0.7
"""The fraction of the significance level that goes to the test of a prior that is certainly relevant."""


@dataclass(frozen=True)
class StackedOutcome:
    """One outcome after the backtest."""

    outcome: StackableOutcome
    evaluation: OutcomeEvaluation
    contribution: PriorContribution
    held_out: HeldOutPredictions
    """The predictions that stand for the final model: without the prior, if it gets no weight."""

    def update_backtest(self, backtest: Backtest) -> Backtest:
        name = self.outcome.name
        return replace(
            backtest,
            outcomes=backtest.outcomes | {name: self.evaluation},
            shrinkage=backtest.shrinkage | {name: self.outcome.shrinkage},
            prior=backtest.prior | {name: self.contribution},
        )


@dataclass(frozen=True)
class PriorStacker:
    """Weights a prior for one outcome. Row indices refer to `creatives`, which are all of the account's."""

    prior: AdaptedPrior
    outcome: StackableOutcome
    creatives: Creatives

    @cached_property
    def _raw_scores(self) -> Floats:
        return self.prior.scores[:, self.prior.scorer.outcome_names.index(self.outcome.name)]

    @cached_property
    def _score_std(self) -> float:
        group_ids, scores = factorize_values(self.creatives.group_ids), self._raw_scores
        contrasts = center_within_groups(scores, np.ones(len(scores)), group_ids)
        within_group_std = np.sqrt(contrasts @ contrasts / max(len(scores) - group_ids.max() - 1, 1))
        return float(max(within_group_std, _MIN_WITHIN_GROUP_STD_FRACTION * scores.std(), 1e-6))

    @cached_property
    def _scores(self) -> Floats:
        return np.asarray((self._raw_scores - self._raw_scores.mean()) / self._score_std)

    @property
    def _initial_relevance(self) -> float:
        return self.prior.initial_relevance[self.outcome.name] if self._raw_scores.std() > 1e-6 else 0.0

    def predict_fold(
        self,
        train_creatives: Creatives,
        train_indices: Ints,
        train_output: Floats,
        test_indices: Ints,
        test_output: Floats,
    ) -> HeldOutPredictions:
        """Add the prior to a fold's own outputs, with weights that read no outcome of the test rows."""
        test_creatives = self.creatives.take(test_indices)
        weights = compute_stacking_weights(
            self._estimate_posterior(train_creatives, train_indices),
            self._collect_held_out_scores(test_indices, test_output[:, 0]),
            use_outcomes=False,
        )

        def stack_output(output: Floats, row_indices: Ints) -> Floats:
            centered = output - train_output.mean()
            stacked = weights.own * centered + weights.prior * self._scores[row_indices, None]
            # The prior has seen the outcomes of its own training rows, so it must not predict them.
            return np.asarray(np.where(self.prior.is_unseen[row_indices, None], stacked, centered))

        fitted = self.outcome.fit_intercepts(train_creatives, stack_output(train_output, train_indices))
        return fitted.predict_held_out(test_creatives, stack_output(test_output, test_indices))

    def summarize_backtest(
        self, test_indices: Ints, own: HeldOutPredictions, stacked: HeldOutPredictions
    ) -> StackedOutcome:
        """Choose the final weights from all folds."""
        posterior = self._estimate_posterior(self.creatives, np.arange(len(self.creatives)))
        weights = compute_stacking_weights(
            posterior, self._collect_held_out_scores(test_indices, own.model_effect), use_outcomes=True
        )
        weights = weights if weights.prior else StackingWeights()
        held_out = stacked if weights.prior else own
        outcome, evaluation = self.outcome.calibrate_outcome(held_out), self.outcome.evaluate_predictions(held_out)
        own_z, stacked_z = (self._test_predictions(predictions).z for predictions in (own, held_out))

        # A fixed prior needs no folds, so it is tested on every row too. The tests share the level (Bonferroni).
        prior_test = self._test_prior()
        fraction = _MAX_PRIOR_TEST_FRACTION * self._initial_relevance if prior_test.z else 0.0
        p_value = min(evaluation.p_value / (1 - fraction), 1.0)
        if weights.prior and fraction and stacked_z > 0 and (prior_p_value := prior_test.p_value / fraction) < p_value:
            if prior_p_value < SIGNIFICANCE_LEVEL <= p_value:
                outcome = outcome.replace(shrinkage=max(outcome.shrinkage, 1 - 1 / prior_test.z**2))
            p_value = prior_p_value
        evaluation = replace(evaluation, p_value=p_value, beats_baseline=p_value < SIGNIFICANCE_LEVEL)
        contribution = PriorContribution(
            weight=weights.prior / self._score_std,
            own_weight=weights.own,
            relevance=posterior.relevance,
            skill_share=float(np.clip(1 - own_z / stacked_z, 0, 1)) if evaluation.beats_baseline else None,
            seen=int(np.sum(~self.prior.is_unseen)),
            metrics_without=self.outcome.evaluate_predictions(own).metrics,
        )
        return StackedOutcome(outcome, evaluation, contribution, held_out)

    def _estimate_posterior(self, creatives: Creatives, row_indices: Ints) -> PriorPosterior:
        if not self._initial_relevance:
            return PriorPosterior()
        observed_indices, observed = self.outcome.extract_measured_observations(creatives)
        row_indices = row_indices[observed_indices]
        return estimate_prior_posterior(
            observed,
            self._scores[row_indices],
            self.creatives.duplicate_group_ids[row_indices],
            self.prior.is_unseen[row_indices],
            self._initial_relevance,
        )

    def _collect_held_out_scores(self, row_indices: Ints, own_scores: Floats) -> HeldOutScores:
        observed_indices, observed = self.outcome.extract_measured_observations(self.creatives.take(row_indices))
        row_indices = row_indices[observed_indices]
        return HeldOutScores(
            observed,
            own_scores[observed_indices],
            self._scores[row_indices],
            self.creatives.duplicate_group_ids[row_indices],
            self.prior.is_unseen[row_indices],
        )

    def _test_prior(self) -> ScoreTestResult:
        row_indices = np.flatnonzero(self.prior.is_unseen)
        return self._test_scores(self.creatives.take(row_indices), self._scores[row_indices], is_cross_fitted=False)

    def _test_predictions(self, held_out: HeldOutPredictions) -> ScoreTestResult:
        return self._test_scores(held_out.creatives, held_out.model_effect, is_cross_fitted=held_out.is_cross_validated)

    def _test_scores(self, creatives: Creatives, scores: Floats, *, is_cross_fitted: bool) -> ScoreTestResult:
        row_indices, observed = self.outcome.extract_measured_observations(creatives)
        if not len(row_indices):
            return ScoreTestResult()
        duplicate_ids = creatives.duplicate_group_ids[row_indices]
        return run_within_group_score_test(
            observed, scores[row_indices], duplicate_ids, is_cross_fitted=is_cross_fitted
        )


def build_prior_stackers(
    prior: AdaptedPrior, outcomes: Sequence[Outcome], creatives: Creatives
) -> dict[str, PriorStacker]:
    """Return a stacker for each outcome that `prior` predicts, by name."""
    return {
        outcome.name: PriorStacker(prior, outcome, creatives)
        for outcome in outcomes
        if isinstance(outcome, StackableOutcome) and outcome.name in prior.initial_relevance
    }


def add_prior_scorer(ensemble: Ensemble, prior: AdaptedPrior, backtest: Backtest) -> Ensemble:
    """Return `ensemble` with the prior, weighted as `backtest` says; unchanged if no outcome gives it a weight."""
    contributions = [backtest.prior.get(outcome.name) for outcome in ensemble.outcomes]
    prior_weights, own_weights = np.array(
        [(item.weight, item.own_weight) if item else (0, 1) for item in contributions]
    ).T
    if not prior_weights.any():
        return ensemble
    scorer = replace(prior.scorer, weights=(prior.scorer.weights * prior_weights).astype(np.float32))
    weights = {own.kind: own_weights * ensemble.combiner.weights.get(own.kind, 1) for own in ensemble.scorers}
    return replace(ensemble, scorers=(*ensemble.scorers, scorer), combiner=Combiner(weights))
