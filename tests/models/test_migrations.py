import json
import shutil
from operator import itemgetter
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import adwhy
from adwhy.models import migrations
from adwhy.models.serialization import FORMAT_VERSION
from adwhy.tasks.drafts.results import ReferenceAds

STORED_DIRECTORY = Path(__file__).parents[1] / "stored" / "1"
MODEL_NAMES = sorted(str(path.parent.relative_to(STORED_DIRECTORY)) for path in STORED_DIRECTORY.rglob("model.json"))

pytestmark = pytest.mark.usefixtures("stored_backbones")


def read_model_files(directory):
    manifest = json.loads((directory / "model.json").read_bytes())
    return manifest, safetensors.numpy.load_file(directory / "weights.safetensors")


def list_key_paths(value, prefix=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return {prefix}.union(*(list_key_paths(child, (*prefix, key)) for key, child in children))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_migration_equals_saving_in_current_format(name, tmp_path):
    old_manifest, old_tensors = read_model_files(STORED_DIRECTORY / name)
    manifest, tensors = migrations.migrate_model(old_manifest, old_tensors)
    adwhy.load(shutil.copytree(STORED_DIRECTORY / name, tmp_path / "old")).save(tmp_path / "new")
    saved_manifest, saved_tensors = read_model_files(tmp_path / "new")

    assert manifest["format_version"] == saved_manifest["format_version"] == FORMAT_VERSION
    assert manifest["scorers"] == saved_manifest["scorers"]
    assert list_key_paths(manifest) <= list_key_paths(saved_manifest)
    assert len(tensors) == len(old_tensors)
    np.testing.assert_equal(saved_tensors, tensors)
    assert migrations.migrate_model(saved_manifest, saved_tensors)[0] == saved_manifest


def test_migration_renames_nested_keys_by_format_1_path():
    old_manifest, old_tensors = read_model_files(STORED_DIRECTORY / "rates")
    manifest, _ = migrations.migrate_model(old_manifest, old_tensors)
    old_model, model = old_manifest["model"], manifest["model"]

    old_outcome, outcome = old_model["outcomes"][0], model["outcomes"][0]
    assert outcome["random_effect_std"] == old_outcome["spread"]
    assert outcome["intercepts"]["groups"][0]["random_effect"] == old_outcome["levels"]["contexts"][0]["remainder"]
    assert model["impression_costs"]["group_costs"] == old_model["costs"]["contexts"]
    assert model["config"]["training"]["epochs"] == old_model["settings"]["epochs"]
    assert {"spread", "levels"}.isdisjoint(outcome)
    assert old_manifest == read_model_files(STORED_DIRECTORY / "rates")[0]


def test_migration_keeps_user_values_that_equal_old_keys():
    old_manifest, old_tensors = read_model_files(STORED_DIRECTORY / "label")
    frequencies = {"average": 0.5, "levels": 0.25, "spread": 0.25}
    old_manifest["model"]["outcomes"][0]["frequencies"] = frequencies
    manifest, _ = migrations.migrate_model(old_manifest, old_tensors)

    assert manifest["model"]["outcomes"][0]["frequencies"] == frequencies


@pytest.mark.parametrize(
    ("old_name", "expected_name"),
    [
        ("0.encoder.own.weight", "network.0.encoder.word_embedding.weight"),
        ("0.encoder.owner.weight", "network.0.encoder.owner.weight"),
        ("0.encoder.tuned.layer.mean.gain", "network.0.encoder.tuned_backbone.layer.mean.gain"),
        ("1.outputs.label.weight", "network.1.head_modules.label.weight"),
        ("marker.2.label.weight", "rationale.2.label_head.weight"),
        ("marker.2.encoder.own", "rationale.2.encoder.word_embedding"),
        ("votes.voters.1", "kernel_ridge.support_vectors.1"),
        ("learned", "training.row_hashes"),
    ],
)
def test_migration_renames_whole_tensor_name_components(old_name, expected_name):
    old_manifest, _ = read_model_files(STORED_DIRECTORY / "label")
    _, tensors = migrations.migrate_model(old_manifest, {old_name: np.zeros(1)})

    assert list(tensors) == [expected_name]


def test_reference_ads_migration_keeps_every_value():
    (path,) = (STORED_DIRECTORY / "workbench").rglob("playbook.json")
    old_document = json.loads(path.read_bytes())
    # A user's column may have the name of an old key.
    old_document["choices"]["edge"] = ["sharp"]
    old_document["ads"][0]["cells"]["rate"] = "fixed"
    document = migrations.migrate_reference_ads(old_document)
    reference_ads = ReferenceAds(**document)

    assert [
        (ad.cells, ad.is_running, ad.observed_rate, ad.posterior_effect, ad.posterior_residual, ad.posterior_variance)
        for ad in reference_ads.ads
    ] == list(map(itemgetter("cells", "running", "rate", "edge", "surprise", "variance"), old_document["ads"]))
    assert list(reference_ads.audience_columns) == old_document["audience"]
    assert document["categories_by_column"] == old_document["choices"]
    assert document["term_effects"] == old_document["advice"]
    assert migrations.migrate_reference_ads(document) == document
