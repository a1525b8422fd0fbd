"""Replay a rate period by period, and open an incident when a scope's latest periods leave its baseline.

An incident scales its rows' exposure by its ratio until it recovers. It then explains the shift at every level, stays
out of later baselines, and hides no further shift.
"""

from dataclasses import dataclass

import numpy as np

from adwhy.stats.arrays import Floats, Ints, divide_or_default
from adwhy.stats.incidents.attribution import WindowEvents, attribute_shift
from adwhy.stats.incidents.change_points import Recovery, find_onset, find_recovery, predict_events
from adwhy.stats.incidents.hierarchy import Scope, ScopeHierarchy
from adwhy.stats.incidents.inputs import DetectorSettings, MonitoredRate
from adwhy.stats.incidents.results import MAX_OUTAGE_RATIO, Incident
from adwhy.stats.incidents.scores import NoiseModel, compare_windows, compute_scores
from adwhy.stats.incidents.seasonality import adjust_for_seasons, compute_running_sums

_BLOCK_CELL_COUNT, _MAX_BLOCK_LENGTH = 60_000, 128
"""Periods are screened in blocks, each of which ends early where an incident opens or closes."""
_MIN_EXPOSURE_FACTOR = 1e-3
_MIN_SPURIOUS_RATIO = 0.93
"""A shift that shrinks to this with another exposure is explained without an incident, and not tested again."""
_MAX_ADJUSTMENT = 1.25
"""Where seasons and other incidents enlarge a shift by more than this, its unadjusted size is reported."""


def detect_incidents(rate: MonitoredRate, hierarchy: ScopeHierarchy, settings: DetectorSettings) -> list[Incident]:
    """Return the drops and rises in order of detection. Later periods change neither which are found nor when."""
    return _Detector(rate, hierarchy, settings).replay_periods()


@dataclass(frozen=True)
class _Candidate:
    """A screened scope whose window before `end` seems shifted, to be tested with what is known at `alert_index`."""

    alert_index: int
    end: int
    scope_index: int


class _Detector:
    def __init__(self, rate: MonitoredRate, hierarchy: ScopeHierarchy, settings: DetectorSettings) -> None:
        self._rate, self._hierarchy, self._settings = rate, hierarchy, settings
        self._exposure = adjust_for_seasons(rate, hierarchy, settings)
        self._event_sums, self._exposure_sums = map(compute_running_sums, (rate.events, self._exposure))
        self._first_starts = np.argmax(rate.exposure > 0, axis=0) + settings.min_history_length
        self._scope_indices = {scope: index for index, scope in enumerate(hierarchy.screened_scopes)}
        self._noise = NoiseModel(len(rate.events), len(self._scope_indices), settings)
        self._min_scores = settings.min_score - np.log(hierarchy.screened_shares + 1e-300)
        self._incidents: list[Incident] = []
        self._pending_recoveries: list[tuple[Recovery, Scope, float]] = []
        self._delayed_candidates: list[_Candidate] = []
        self._fractions_cache: dict[tuple[Scope, int], Floats] = {}

    def replay_periods(self) -> list[Incident]:
        period_count, row_count = self._rate.events.shape
        block_length = _BLOCK_CELL_COUNT // (row_count * len(self._settings.window_lengths))
        index, tested_candidates = self._settings.min_history_length, set[_Candidate]()
        while index < period_count:
            stop = min(index + min(max(block_length, 1), _MAX_BLOCK_LENGTH), period_count, self._close_incidents(index))
            candidates = self._screen_periods(index, stop)
            for index in range(index, stop):  # noqa: B020  # An incident restarts the screening at its own period.
                due = [item for item in (*self._delayed_candidates, *candidates) if item.alert_index == index]
                if any(self._test_once(candidate, tested_candidates) for candidate in due):
                    break
            else:
                index = stop
        return self._incidents

    def _close_incidents(self, index: int) -> int:
        """Apply the recoveries that are evident by period `index`. Return the period of the next one."""
        for recovery, scope, factor in self._pending_recoveries:
            if recovery.confirmation_index <= index:
                self._scale_exposure(scope, recovery.first_index, 1 / factor)
        self._pending_recoveries = [item for item in self._pending_recoveries if item[0].confirmation_index > index]
        return min((item[0].confirmation_index for item in self._pending_recoveries), default=len(self._exposure))

    def _scale_exposure(self, scope: Scope, first_index: int, factor: float) -> None:
        self._fractions_cache.clear()
        self._exposure[first_index:, scope.rows] *= factor
        self._exposure_sums[1:, scope.rows] = np.cumsum(self._exposure[:, scope.rows], axis=0)

    def _screen_periods(self, first_index: int, stop: int) -> list[_Candidate]:
        """Score every scope's windows as if no events were late. Higher scopes come first in each period."""
        hierarchy, settings = self._hierarchy, self._settings
        ends = np.arange(first_index, stop)[None] + 1
        starts = (ends - np.array(settings.window_lengths)[:, None]).clip(0)
        bounds = ((starts - settings.baseline_length).clip(0), starts, ends)
        row_events = compare_windows(self._event_sums, self._exposure_sums, bounds, self._first_starts, settings)
        observed, expected = map(hierarchy.sum_screened_scopes, row_events)
        concentrations = divide_or_default(hierarchy.sum_screened_scopes(row_events[1][0] ** 2), expected[0] ** 2, 1)
        is_repeat = bool(self._incidents) and self._incidents[-1].alert_index == first_index
        self._noise.record_errors(first_index, observed[0], expected[0], concentrations, is_repeat=is_repeat)
        scores = compute_scores(observed, expected, self._noise.compute_variances(starts, ends), settings)
        if settings.is_amount:  # An amount that moves between siblings leaves their total as it was.
            excesses = observed - expected
            scores *= excesses * excesses[..., hierarchy.screened_root_indices] >= excesses**2 / 2
        offsets, scope_indices = np.nonzero(scores.max(axis=0) > self._min_scores[first_index:stop])
        indices = (offsets + first_index).tolist()
        return [
            _Candidate(index, index + 1, scope) for index, scope in zip(indices, scope_indices.tolist(), strict=True)
        ]

    def _test_once(self, candidate: _Candidate, tested_candidates: set[_Candidate]) -> bool:
        if candidate in tested_candidates:
            return False
        tested_candidates.add(candidate)
        return self._test_candidate(candidate)

    def _test_candidate(self, candidate: _Candidate) -> bool:
        """Open an incident if the shift holds after allowing for late events. Return whether the exposure changed."""
        scope, end = self._hierarchy.screened_scopes[candidate.scope_index], candidate.end
        starts = np.arange(max(end - self._settings.window_lengths[-1], 0), end)
        min_score = self._min_scores[end - 1, candidate.scope_index]
        scores, is_drop = self._score_scope(scope, starts, end)
        start, fractions = int(starts[np.argmax(scores)]), None
        if scores.max() <= min_score or (is_drop[np.argmax(scores)] and self._is_already_zero(scope, start)):
            return False
        if is_drop[np.argmax(scores)] and self._rate.estimate_fractions:
            fractions = self._estimate_fractions(self._hierarchy.get_scope(0, scope.start), candidate.alert_index + 1)
            scores, is_drop = self._score_scope(scope, starts, end, fractions)
            if (scores * is_drop).max() <= min_score:
                if candidate.alert_index < end:  # The next period shows whether the events were late.
                    self._delayed_candidates.append(_Candidate(end, end, candidate.scope_index))
                return False
        observed, expected = self._project_baseline(scope, start, self._exposure[:end])
        start += find_onset(observed[: end - start], expected, self._compute_period_variance(scope, start))
        return self._open_incident(scope, slice(start, end), candidate.alert_index, fractions)

    def _is_already_zero(self, scope: Scope, index: int) -> bool:
        """An exposure factor stays positive, so in a large scope it would not explain all of a total outage."""
        return any(
            item.ratio < _MIN_EXPOSURE_FACTOR and item.scope.contains(scope) and index < item.periods.stop
            for item in self._incidents
        )

    def _open_incident(self, scope: Scope, window: slice, alert_index: int, fractions: Floats | None) -> bool:
        """Attribute the shift, and record it unless it vanishes with another exposure."""
        settings, root, starts = self._settings, self._hierarchy.get_scope(0, scope.start), np.array([window.start])
        events = WindowEvents(*np.zeros((2, self._exposure.shape[1])))
        events.observed[root.rows], events.expected[root.rows] = self._compare_rows(root, starts, window.stop)
        is_drop = events.compute_excess(scope) < 0

        def has_evidence(other_scope: Scope) -> bool:
            scores, is_other_drop = self._score_scope(other_scope, starts, window.stop)
            return bool(scores[0] > settings.min_score / 2 and is_other_drop[0] == is_drop)

        scope = attribute_shift(scope, events, self._hierarchy, has_evidence)
        exposures = (self._exposure, self._rate.exposure, self._rate.other_exposure)
        ratios = [self._compute_ratio(scope, window, exposure) for exposure in exposures if exposure is not None]
        # The unadjusted exposure is among these, so that no error in a factor can cause an incident.
        mildest_ratio = max(ratios) if is_drop else 1 / max(min(ratios), 1e-9)
        if np.sqrt(settings.max_ratio) < mildest_ratio < _MIN_SPURIOUS_RATIO:
            return False
        factor = max(ratios[0], _MIN_EXPOSURE_FACTOR)
        if mildest_ratio >= _MIN_SPURIOUS_RATIO:
            projection = self._project_baseline(scope, window.start, self._exposure)
            self._explain_shift(
                scope, window.start, factor, self._find_recovery(scope, window, projection, factor, False)
            )
            return True
        is_overstated = (ratios[1] / factor if is_drop else factor / ratios[1]) > _MAX_ADJUSTMENT
        ratio, exposure = (ratios[1], self._rate.exposure) if is_overstated else (ratios[0], self._exposure)
        mean_fraction = 1.0 if fractions is None else float(fractions[window].mean())
        is_outage = max([ratio, *ratios[2:]]) < MAX_OUTAGE_RATIO * max(mean_fraction, 0.5)
        observed, expected = self._project_baseline(scope, window.start, exposure)
        recovery = self._find_recovery(scope, window, (observed, expected), ratio, is_outage)
        row_count, recovery_index = (
            int(np.count_nonzero(events.expected[scope.rows])),
            recovery.first_index if recovery else None,
        )
        self._incidents.append(
            Incident(scope, window, alert_index, ratio, is_outage, row_count, observed, expected, recovery_index)
        )
        self._explain_shift(scope, window.start, factor, recovery)
        return True

    def _explain_shift(self, scope: Scope, start: int, factor: float, recovery: Recovery | None) -> None:
        self._scale_exposure(scope, start, factor)
        if recovery:
            self._pending_recoveries.append((recovery, scope, factor))

    def _project_baseline(self, scope: Scope, start: int, exposure: Floats) -> tuple[Floats, Floats]:
        """Return the scope's events in each period from `start`, and those at its rows' rates before it."""
        events, exposure = self._rate.events[:, scope.rows], exposure[:, scope.rows]
        baseline = slice(max(start - self._settings.baseline_length, 0), start)
        return events[start:].sum(axis=1), predict_events(events[baseline], exposure[baseline], exposure[start:])

    def _find_recovery(
        self, scope: Scope, window: slice, projection: tuple[Floats, Floats], ratio: float, is_outage: bool
    ) -> Recovery | None:
        # A late return is a drift, and undoing the ratio there would create a step.
        later = slice(window.stop - window.start, None if is_outage else self._settings.settling_length)
        variance = self._compute_period_variance(scope, window.start)
        observed, expected = (values[later] for values in projection)
        recovery = find_recovery(observed, expected, ratio, variance, self._settings.recovery_score)
        return Recovery(*(window.stop + offset for offset in recovery)) if recovery else None

    def _estimate_fractions(self, root: Scope, end: int) -> Floats:
        key = (root, end)
        if key not in self._fractions_cache and (estimate := self._rate.estimate_fractions):
            self._fractions_cache[key] = estimate(self._rate.events[:end, root.rows], self._exposure[:end, root.rows])
        return self._fractions_cache[key]

    def _compare_rows(
        self, scope: Scope, starts: Ints, end: int, exposure: Floats | None = None, fractions: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Return `compare_windows` for the scope's rows, shape (start_count, row_count)."""
        baseline_starts = (starts - self._settings.baseline_length).clip(0)
        offset = int(baseline_starts[0])
        exposure = (self._exposure if exposure is None else exposure)[offset:end, scope.rows]
        exposure_sums = compute_running_sums(exposure if fractions is None else exposure * fractions[offset:end, None])
        bounds = (baseline_starts - offset, starts - offset, np.array([end - offset]))
        first_starts = self._first_starts[scope.rows] - offset
        return compare_windows(
            self._event_sums[offset:, scope.rows], exposure_sums, bounds, first_starts, self._settings
        )

    def _compute_ratio(self, scope: Scope, window: slice, exposure: Floats) -> float:
        observed, expected = self._compare_rows(scope, np.array([window.start]), window.stop, exposure)
        return float(observed.sum() / expected.sum()) if expected.any() else 1.0

    def _score_scope(
        self, scope: Scope, starts: Ints, end: int, fractions: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Return the score of the window from each of `starts`, and whether it is a drop."""
        observed, expected = (item.sum(axis=1) for item in self._compare_rows(scope, starts, end, fractions=fractions))
        variances = self._compute_variances(scope, starts, end)
        return compute_scores(observed, expected, variances, self._settings), observed < expected

    def _compute_period_variance(self, scope: Scope, index: int) -> float:
        return float(self._compute_variances(scope, np.array([index]), index + 1)[0])

    def _compute_variances(self, scope: Scope, starts: Ints, end: int) -> Floats:
        if scope.depth == 2 and not self._is_screened(scope, end - 1):
            parent = self._hierarchy.get_scope(1, scope.start)
            return self._compute_variances(parent, starts, end) + self._settings.row_std**2
        index = self._scope_indices[scope]
        return self._noise.compute_variances(starts, np.array([end]), slice(index, index + 1))[:, 0]

    def _is_screened(self, scope: Scope, index: int) -> bool:
        return scope in self._scope_indices and self._hierarchy.screened_shares[index, self._scope_indices[scope]] > 0
