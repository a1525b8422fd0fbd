"""Models train, score and explain on a GPU, or on a simulated one, as they do on the CPU."""

from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest
import torch
from reviews import make_reviews
from simulated_gpu import simulate_gpu

import adwhy
from adwhy.simulate import SimulationConfig, add_media
from adwhy.simulate.impressions import simulate_impression_log

GPU = "cuda"


@pytest.fixture(autouse=True)
def real_or_simulated_gpu():
    with nullcontext() if torch.cuda.is_available() else simulate_gpu():
        yield


@pytest.fixture(autouse=True)
def single_fold_and_network(monkeypatch):
    """Further backtest folds and ensemble members would only repeat the same operations."""
    monkeypatch.setattr("adwhy.stats.splits._SINGLE_FOLD_MIN_CREATIVE_COUNT", 1)
    monkeypatch.setattr("adwhy.training.ensemble_trainer._WORD_BUDGET", 1)


def predict_scores(model, table):
    return model.predict(table)["score"].to_numpy()


def reload_model(model, directory, device):
    model.save(directory / "model")
    return adwhy.load(directory / "model", device=device)


def compute_effects(model, table, **options):
    return np.array([part.effect for row in model.explain(table, **options).rows for part in row.parts])


def test_gpu_rejects_mixed_devices():
    cpu_tensor, gpu_tensor = torch.ones(2), torch.ones(2, device=GPU)
    assert (gpu_tensor[torch.tensor([1])] + cpu_tensor[0] + cpu_tensor.to(gpu_tensor)).cpu().tolist() == [3, 3]
    invalid_operations = [
        lambda: gpu_tensor * 2 + cpu_tensor,
        lambda: cpu_tensor[gpu_tensor.long()],
        lambda: torch.cat(tensors=[gpu_tensor, cpu_tensor]),
        lambda: torch.nn.Linear(2, 2)(gpu_tensor),
        gpu_tensor.numpy,
    ]
    for operation in invalid_operations:
        with pytest.raises((RuntimeError, TypeError)):
            operation()


@pytest.mark.parametrize(
    ("encoder", "training_device", "inference_device"),
    [("backbone", GPU, "cpu"), ("backbone", "cpu", GPU), ("bilstm", GPU, "cpu")],
)
def test_rate_model_scores_and_effects_match_across_devices(
    account, tiny_text_backbone, tmp_path, encoder, training_device, inference_device
):
    encoder = tiny_text_backbone if encoder == "backbone" else encoder
    model = adwhy.fit(account.daily, encoder=encoder, epochs=2, device=training_device)
    assert model.backtest.beats_baseline

    reloaded_model, drafts = reload_model(model, tmp_path, inference_device), account.drafts[:40]
    assert predict_scores(reloaded_model, drafts) == pytest.approx(predict_scores(model, drafts), abs=0.02)
    for method in ("removal", "gradient", "integrated-gradients", "attention"):
        expected = compute_effects(model, drafts[:2], method=method)
        assert compute_effects(reloaded_model, drafts[:2], method=method) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fine_tune": True, "perturb": "word-vat"},
        {"perturb": "attention-iat"},
        {"encoder": "bilstm", "perturb": "word-iat"},
        {"encoder": "gru", "rationale": "reason"},
        {"ordinal": True, "order": "bad,good"},
        {"label": "reason", "parent_label": "label"},
        {"label": "reason", "parent_label": "label", "hierarchy": "stack-concat", "encoder": None},
        {"subject": "writer"},
    ],
    ids=str,
)
def test_label_model_is_reproducible_and_loads_on_cpu(tiny_text_backbone, tmp_path, options):
    table = make_reviews(80).with_columns(writer=pl.format("{} {}", "label", pl.int_range(pl.len()) // 2))
    options = {"text": "text", "label": "label", "encoder": tiny_text_backbone, "epochs": 1, "device": GPU} | options
    model, refitted_model = (adwhy.fit(table, **options) for _ in range(2))

    expected = predict_scores(model, table)
    assert predict_scores(refitted_model, table) == pytest.approx(expected, abs=1e-4)
    assert np.abs(predict_scores(reload_model(model, tmp_path, "cpu"), table) - expected).mean() < 0.1


def test_audit_finds_planted_word():
    model = adwhy.fit(make_reviews(300), text="text", label="label", encoder="gru", epochs=5, device=GPU)
    assert model.audit(make_reviews(20, seed=1), rationale="reason").methods["removal"].average_precision.value > 0.9


@pytest.mark.parametrize("options", [{"mixer": "xdeepfm"}, {"mixer": "autoint"}, {"mixer": "linear", "crosses": 1}])
def test_click_model_scores_match_across_devices(tmp_path, monkeypatch, options):
    monkeypatch.setattr("adwhy.tasks.crosses.crosses.EXAMINED_ROW_COUNT", 100)
    table = simulate_impression_log(1500 if "crosses" in options else 500).drop("log_odds")
    model = adwhy.fit(table, label="click", epochs=1, device=GPU, **options)

    expected = predict_scores(model, table)
    assert predict_scores(reload_model(model, tmp_path, "cpu"), table) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("kind", ["image", "video"])
def test_media_model_scores_and_effects_match_across_devices(tiny_vision_backbone, tmp_path, kind):
    pytest.importorskip("av" if kind == "video" else "PIL")
    media_fractions = {"images": 0, "videos": 0} | {f"{kind}s": 1}
    account = add_media(adwhy.simulate_account(ads=36, drafts=4), tmp_path / "media", **media_fractions)
    options = {kind: kind.title(), "encoder": "gru", "media_encoder": tiny_vision_backbone, "frames": 3, "epochs": 1}
    model, drafts = adwhy.fit(account.daily, device=GPU, **options), account.drafts
    cpu_model = reload_model(model, tmp_path, "cpu")

    assert predict_scores(cpu_model, drafts) == pytest.approx(predict_scores(model, drafts), abs=0.03)
    assert compute_effects(cpu_model, drafts[:1]) == pytest.approx(compute_effects(model, drafts[:1]), abs=0.03)
    assert kind == "video" or model.robustness(drafts, images=1).movements


def test_forecast_correlates_across_devices(monkeypatch):
    monkeypatch.setattr("adwhy.tasks.forecast.torch_trainer.ForecastTrainer.member_count", 1)
    account = adwhy.simulate_account(ads=120, days=90, drafts=5, habits=SimulationConfig())
    forecasts = [
        adwhy.forecast(account.daily, drafts=account.drafts, epochs=2, device=device) for device in (GPU, "cpu")
    ]

    assert forecasts[0].details.method == "network"
    assert np.corrcoef([forecast.ads.sort("ad")["stop_7d"] for forecast in forecasts])[0, 1] > 0.95


def test_duration_model_beats_baseline():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": (x := rng.normal(size=800)), "days": rng.exponential(np.exp(x))})
    assert adwhy.fit(table, duration="days", networks=True, device=GPU).backtest.beats_baseline
