"""Convert a model directory of format 1 to format 2, in memory.

The string literals here are stored data. Keep the old names when the code behind them is renamed.
"""

from collections.abc import Mapping
from typing import Any

from adwhy.core.distributed import NamedArrays

_PREPROCESSOR_KEY_RENAMES = {
    "categories": "categorical_encoders",
    "categories.*.members": "cross_members",
    "categories.*.members.*.edges": "bin_edges",
    "categories.*.recurrence": "interaction_frequency",
    "categories.*.rows": "row_count",
    "categories.*.shares": "frequencies",
    "is_tuned": "is_fine_tuned",
    "lexicon.phrases.cohesion": "normalized_pmi",
    "lexicon.texts_with": "document_frequencies",
    "media": "media_inputs",
    "media.*.deviations": "stds",
    "media.*.slots": "frame_count",
    "most_words": "max_word_count",
    "quantities": "numeric_encoders",
    "quantities.*.deviation": "std",
    "state_width": "state_size",
    "vision": "vision_config",
    "vision.frames": "frame_count",
    "vision.side": "image_size",
    "vision.widths": "feature_group_sizes",
}
_OUTCOME_KEY_RENAMES = {
    "average": "marginal_logits",
    "baseline": "baseline_logits",
    "centre": "output_mean",
    "deviation": "std",
    "edges": "interval_edges",
    "events": "event_metric",
    "heights": "level_values",
    "levels": "intercepts",
    "levels.account": "global_intercept",
    "levels.columns": "group_columns",
    "levels.contexts": "groups",
    "levels.contexts.*.remainder": "random_effect",
    "levels.unseen_variance": "unseen_group_variance",
    "parents": "parent_by_label",
    "per": "exposure_metric",
    "scatter": "residual_std",
    "spread": "random_effect_std",
}
JSON_KEY_RENAMES = {
    "model.costs": "impression_costs",
    "model.costs.account": "account_cost",
    "model.costs.contexts": "group_costs",
    "model.marking": "rationale_config",
    "model.marking.labels": "label_count",
    "model.marking.parts": "preprocessor",
    "model.parts": "preprocessor",
    "model.settings": "config",
    "scorers.*.parameters.members": "member_count",
    **{f"model.marking.parts.{path}": key for path, key in _PREPROCESSOR_KEY_RENAMES.items()},
    **{f"model.outcomes.*.{path}": key for path, key in _OUTCOME_KEY_RENAMES.items()},
    **{f"model.parts.{path}": key for path, key in _PREPROCESSOR_KEY_RENAMES.items()},
}
"""The dotted path of a key in `model.json`, in format 1 spelling, and its new name.

`*` matches any list index or dictionary key. The paths are those after `_extract_scorers`.
"""

_CONFIG_GROUPS = {
    "encoders": ("encoder", "media_encoder", "frames", "fine_tune"),
    "architecture": ("wiring", "pooling", "mixer", "crosses", "crosses_from", "terms", "hierarchy"),
    "training": ("perturb", "epsilon", "loss", "epochs", "seed"),
    "outcomes": ("outcome", "ordinal", "order", "randomised"),
}
"""Format 1 has these keys in one flat object."""

_REFERENCE_ADS_KEY_RENAMES = {
    "ads.*.edge": "posterior_effect",
    "ads.*.rate": "observed_rate",
    "ads.*.running": "is_running",
    "ads.*.surprise": "posterior_residual",
    "ads.*.variance": "posterior_variance",
    "advice": "term_effects",
    "audience": "audience_columns",
    "choices": "categories_by_column",
}

TENSOR_PREFIX_RENAMES = {
    "learned": "training.row_hashes",
    "marker": "rationale",
    "likeness.anchors": "text_kernel.support_embeddings",
    "likeness.by_anchor": "text_kernel.support_weights",
    "likeness.by_feature": "linear.weights.lexicon",
    "likeness.scale": "text_kernel.scale",
    "votes.by_feature": "kernel_ridge.feature_weights",
    "votes.by_voter": "kernel_ridge.support_weights",
    "votes.keys": "kernel_ridge.ngram_keys",
    "votes.readout": "kernel_ridge.readout",
    "votes.shares": "kernel_ridge.kernel_weights",
    "votes.shifts": "kernel_ridge.intercepts",
    "votes.standards": "kernel_ridge.standardizers",
    "votes.trust": "combiner.network",
    "votes.voters": "kernel_ridge.support_vectors",
    "votes.weights": "kernel_ridge.ngram_weights",
}
"""The leading components of a tensor name. A name that matches none is a network's, and gets the prefix `network`."""

MODULE_ATTRIBUTE_RENAMES = {
    "trunk.vectors.categories": "trunk.field_embedding.category_weight",
    "trunk.vectors.numbers": "trunk.field_embedding.numeric_weight",
    "vectors": "weight",
    "fields.categories": "field_encoder.category_embeddings",
    "trunk.mixer": "trunk.mlp",
    "trunk.inputs": "trunk.input_encoder",
    "trunk.words": "trunk.word_embedding",
    "trunk.hidden": "trunk.output_layer",
    "input_encoder.media": "input_encoder.media_encoders",
    "encoder.own": "encoder.word_embedding",
    "encoder.tuned": "encoder.tuned_backbone",
    "weighing": "input_attention",
    "position": "position_projection",
    "steer": "condition_projection",
    "forwards": "forward_layer",
    "backwards": "backward_layer",
    "over_words": "word_pooling",
    "over_texts": "text_pooling",
    "over_frames": "frame_poolings",
    "over_inputs": "input_pooling",
    "mean": "running_mean",
    "variance": "running_variance",
    "gain": "norm_weight",
    "shift": "norm_bias",
    "of_word": "word_projection",
    "of_text": "text_projection",
    "mark": "rationale_head",
    "label": "label_head",
    "outputs.label_head": "outputs.label",  # An outcome's name, which the previous entry must not change.
    "outputs": "head_modules",
}
"""Consecutive components anywhere after that prefix, such as `"encoder.own": "encoder.word_embedding"`.

These are attribute names of torch modules. The entries are applied in order, and never inside a fine-tuned backbone.
"""


def migrate_model(manifest: dict[str, Any], tensors: NamedArrays) -> tuple[dict[str, Any], NamedArrays]:
    """Return the parsed `model.json` and the tensors in the current format. The arguments are not modified."""
    if manifest["format_version"] != 1:
        return manifest, tensors
    restructured = _group_config(_extract_scorers(manifest, tensors))
    migrated = _rename_keys(restructured, _split_paths(JSON_KEY_RENAMES)) | {"format_version": 2}
    return migrated, {_rename_tensor(name): array for name, array in tensors.items()}


def migrate_reference_ads(reference_ads: dict[str, Any]) -> dict[str, Any]:
    """Return the workbench's parsed `playbook.json` in the current format. Current keys are left as they are."""
    return dict(_rename_keys(reference_ads, _split_paths(_REFERENCE_ADS_KEY_RENAMES)))


def _split_paths(renames: Mapping[str, str]) -> dict[tuple[str, ...], str]:
    return {tuple(path.split(".")): new_key for path, new_key in renames.items()}


def _group_config(manifest: dict[str, Any]) -> dict[str, Any]:
    flat_config = manifest["model"]["settings"]
    config = {group: {key: flat_config[key] for key in keys} for group, keys in _CONFIG_GROUPS.items()}
    return manifest | {"model": manifest["model"] | {"settings": config}}


def _extract_scorers(manifest: dict[str, Any], tensors: NamedArrays) -> dict[str, Any]:
    """Format 1 has no scorer list: two scorers are in the metadata, and two are implied by their tensors."""
    manifest, metadata = dict(manifest), dict(manifest["model"])
    terms, slopes = metadata.pop("terms"), metadata.pop("slopes")
    candidates = [
        ("sparse_terms", terms, bool(terms)),
        ("media_ridge", slopes, bool(slopes)),
        ("linear", {"outcome_names": list(terms)}, "likeness.by_feature" in tensors),
        ("text_kernel", {"outcome_names": list(terms)}, "likeness.anchors" in tensors),
        ("kernel_ridge", {}, "votes.trust" in tensors),
        ("network", {"members": manifest.pop("members")}, True),
    ]
    scorers = [{"kind": kind, "parameters": parameters} for kind, parameters, is_present in candidates if is_present]
    return manifest | {"model": metadata, "scorers": scorers}


def _rename_keys(value: Any, renames: Mapping[tuple[str, ...], str]) -> Any:
    """Apply `renames`, whose paths are relative to `value`."""

    def rename_child(key: str, child: Any) -> Any:
        nested = {path[1:]: new_key for path, new_key in renames.items() if len(path) > 1 and path[0] in (key, "*")}
        return _rename_keys(child, nested) if nested else child

    if isinstance(value, dict):
        return {renames.get((key,), key): rename_child(key, child) for key, child in value.items()}
    if isinstance(value, list):
        return [rename_child("*", child) for child in value]
    return value


def _rename_tensor(name: str) -> str:
    old_prefix = next((prefix for prefix in TENSOR_PREFIX_RENAMES if f"{name}.".startswith(f"{prefix}.")), None)
    suffix = f"{name.removeprefix(old_prefix)}." if old_prefix else f".{name}."
    module_part, separator, backbone_part = suffix.partition(".tuned.")
    module_part += separator
    for old_components, new_components in MODULE_ATTRIBUTE_RENAMES.items():
        module_part = module_part.replace(f".{old_components}.", f".{new_components}.")
    return TENSOR_PREFIX_RENAMES.get(old_prefix or "", "network") + (module_part + backbone_part).removesuffix(".")
