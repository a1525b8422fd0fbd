"""Torch is confined to the runtime modules, and is imported only when a network or an encoder is needed."""

import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pytest

import adwhy
from adwhy.core.messages import Message
from adwhy.models.backend import load_backend
from adwhy.stats.arrays import widen_float16

RUNTIME_MODULE_PATTERNS = ["adwhy.nn.*", "adwhy.backends.*", "adwhy.training.*", "*.torch_*"]


def assert_runs_without_torch(*statements):
    check = "assert 'torch' not in sys.modules, {!r}"
    lines = ["import sys", *(f"{line}; {check.format(line + ' imported torch')}" for line in statements)]
    result = subprocess.run([sys.executable, "-"], input="\n".join(lines), capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_modules_outside_runtime_do_not_import_torch():
    package_directory = Path(adwhy.__file__).parent
    paths = (path.relative_to(package_directory.parent) for path in package_directory.rglob("*.py"))
    names = sorted(".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in paths)
    names = [name for name in names if not any(fnmatch(name, pattern) for pattern in RUNTIME_MODULE_PATTERNS)]

    assert len(names) > 200
    assert_runs_without_torch(*(f"import {name}" for name in names))


def test_report_without_model_does_not_import_torch():
    assert_runs_without_torch(
        "import adwhy",
        "report = adwhy.report(adwhy.simulate_account(ads=8, days=30).daily, device='auto')",
    )


@pytest.mark.parametrize("device", ["tpu", "cuda"])
def test_load_backend_rejects_unavailable_device(device, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(adwhy.InputError) as error:
        load_backend(device)
    assert error.value.message == Message("nn.device_unavailable", device=device, choices=["auto", "cpu"])


def test_widen_float16_is_exact_for_every_finite_value():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    assert widen_float16(values).tobytes() == values.astype(np.float32).tobytes()
