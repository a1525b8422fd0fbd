"""The recurring states of an account or a series, and a warning where the latest transition tends to precede alerts."""

from collections.abc import Mapping, Sequence

import numpy as np

from adwhy.stats import state_graph
from adwhy.stats.arrays import Floats
from adwhy.stats.series_anomalies import SeriesLayout, compute_log_values, compute_residuals
from adwhy.tasks.monitor.config import StateModelName
from adwhy.tasks.monitor.results import State, StateSummary, StateWarning

_SEGMENT_HOURS = 6
_MIN_SEGMENT_COUNT, _MAX_SEGMENT_COUNT = 56, 2000
_SEGMENTS_PER_STATE, _MAX_STATE_COUNT = 20, 8
_MAX_DEVIATION, _MIN_NAMED_DEVIATION = 6, 0.75
_MIN_EVENT_COUNT, _MIN_RISK_RATIO, _ALPHA = 3, 3, 0.05


def summarize_states(
    values_by_metric: Mapping[str, Floats],
    layout: SeriesLayout,
    step_hours: float,
    event_indices: Sequence[int],
    model_name: StateModelName,
) -> StateSummary | None:
    """`event_indices` are the steps at which alerts begin. Return None if there are too few segments."""
    length = max(round(_SEGMENT_HOURS / step_hours), 1)
    segment_count = min(len(layout.steps) // length, _MAX_SEGMENT_COUNT)
    if segment_count < _MIN_SEGMENT_COUNT or not values_by_metric:
        return None
    names, segments = build_segments(values_by_metric, layout, length, segment_count)
    offsets = (np.array(event_indices, dtype=int) - len(layout.steps) + segment_count * length) // length
    labels = 1.0 * np.isin(np.arange(2, segment_count), offsets)
    mixture = state_graph.fit_states(segments, choose_state_count(segment_count))
    probabilities = mixture.compute_probabilities(segments)
    states = [
        State(share, tuple(item for item in zip(names, means, strict=True) if abs(item[1]) >= _MIN_NAMED_DEVIATION))
        for share, means in zip(mixture.weights.tolist(), mixture.means.tolist(), strict=True)
    ]
    transitions = state_graph.estimate_transitions(state_graph.build_graphs(probabilities))
    previous_state, current_state = probabilities[-2:].argmax(axis=1).tolist()
    warning = _find_warning(mixture, probabilities, labels, model_name)
    return StateSummary(
        length * step_hours,
        tuple(states),
        tuple(map(tuple, transitions.tolist())),
        previous_state,
        current_state,
        warning,
    )


def choose_state_count(segment_count: int) -> int:
    return min(max(segment_count // _SEGMENTS_PER_STATE, 3), _MAX_STATE_COUNT)


def build_segments(
    values_by_metric: Mapping[str, Floats], layout: SeriesLayout, length: int, segment_count: int
) -> tuple[list[str], Floats]:
    """Return the features' names, and their standardized values in the last segments of `length` steps."""
    features = {}
    for name, values in values_by_metric.items():
        residuals = np.nan_to_num(compute_residuals(compute_log_values(values), layout))
        residuals = residuals[-segment_count * length :].reshape(segment_count, length)
        features[name] = residuals.mean(axis=1)
        if len(values_by_metric) == 1 and length > 1:
            features["volatility"] = residuals.std(axis=1)
    segments = np.column_stack(list(features.values()))
    segments -= np.median(segments, axis=0)
    scales = 1.25 * np.abs(segments).mean(axis=0) + 1e-9
    return list(features), (segments / scales).clip(-_MAX_DEVIATION, _MAX_DEVIATION)


def _find_warning(
    mixture: state_graph.StateMixture, probabilities: Floats, labels: Floats, model_name: StateModelName
) -> StateWarning | None:
    """Warn only if the latest transition preceded more alerts than chance allows, among all the transitions seen."""
    states = probabilities.argmax(axis=1)
    transition_ids = states[:-1] * probabilities.shape[1] + states[1:]
    is_same = transition_ids[:-1] == transition_ids[-1]
    transition_count, event_count = int(is_same.sum()), int(labels @ is_same)
    p_value = state_graph.compute_enrichment_p_value(event_count, transition_count, labels)
    if event_count < _MIN_EVENT_COUNT or p_value * len(np.unique(transition_ids)) > _ALPHA:
        return None
    graphs = state_graph.build_graphs(probabilities)
    if model_name == "network":
        from adwhy.tasks.monitor.torch_state_network import predict_with_network

        probability = float(predict_with_network(mixture, graphs, labels)[-1])
    else:
        probability = float(state_graph.predict_event_probabilities(graphs, labels)[-1])
    base_rate = float(labels.mean())
    is_likely = probability >= min(_MIN_RISK_RATIO * base_rate, 0.5)
    return StateWarning(probability, base_rate, transition_count, event_count) if is_likely else None
