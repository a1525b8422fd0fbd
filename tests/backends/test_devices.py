"""`auto` takes a GPU only if torch can compute on it. Apple's GPU is simulated."""

import pytest
import torch
from reviews import make_reviews
from simulated_gpu import simulate_gpu

import adwhy
from adwhy.core.devices import has_gpu_driver
from adwhy.core.errors import InputError
from adwhy.nn.devices import resolve_device, use_seed


@pytest.mark.parametrize("device_type", ["cuda", "mps"])
def test_auto_selects_gpu(device_type):
    with simulate_gpu(device_type):
        assert [resolve_device(name).type for name in ("auto", device_type, "cpu")] == [device_type, device_type, "cpu"]


def test_auto_selects_cpu_if_torch_has_no_kernels_for_gpu(monkeypatch):
    def raise_kernel_error(*_):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.Tensor, "__matmul__", raise_kernel_error)
    with simulate_gpu():
        assert resolve_device("auto").type == "cpu"
        with pytest.raises(InputError, match="cuda is not available"):
            resolve_device("cuda")


@pytest.mark.parametrize(
    ("system", "machine", "driver_path", "expected"),
    [
        ("Darwin", "arm64", None, True),
        ("Darwin", "x86_64", None, False),
        ("Linux", "aarch64", None, False),
        ("Windows", "AMD64", r"C:\Windows\System32\nvidia-smi.exe", True),
    ],
)
def test_gpu_driver_detection(monkeypatch, system, machine, driver_path, expected):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setattr("shutil.which", lambda _: driver_path)
    assert has_gpu_driver.__wrapped__() == expected


def test_use_seed_repeats_draws_and_restores_random_state():
    state, draws = torch.get_rng_state(), []
    for _ in range(2):
        with use_seed(1):
            draws.append(torch.rand(3).tolist())
    assert draws[0] == draws[1]
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.usefixtures("single_member_ensemble", "single_backtest_fold")
@pytest.mark.parametrize("outcome", ["rate", "label"])
def test_model_trains_and_explains_on_apple_gpu_without_float64(tmp_path, outcome):
    table, options = (
        (adwhy.simulate_account(ads=48, days=7).daily, {})
        if outcome == "rate"
        else (make_reviews(60), {"text": "text", "label": "label"})
    )
    with simulate_gpu("mps"):
        with pytest.raises(TypeError, match="float64"):
            torch.ones(1, device="mps").double()
        model = adwhy.fit(table, encoder="gru", perturb="word-vat", epochs=1, device="mps", **options)
        scores = model.predict(table[:5])["score"].to_list()
        assert model.explain(table[:1], method="integrated-gradients").rows[0].parts
        model.save(tmp_path / "model")
    cpu_model = adwhy.load(tmp_path / "model", device="cpu")
    assert cpu_model.predict(table[:5])["score"].to_list() == pytest.approx(scores, abs=1e-4)
