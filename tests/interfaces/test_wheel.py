"""The built wheel: its files, its declared dependencies, and the demo after installation."""

import ast
import os
import re
import site
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

import pytest

from adwhy.interfaces.cli.demo_tour import OMITTED_COMMANDS
from adwhy.tasks.registry import TASKS

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "src" / "adwhy"


@pytest.fixture(scope="module")
def wheel_path(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", output_directory], cwd=ROOT, check=True
    )
    return next(output_directory.glob("*.whl"))


def test_wheel_contains_every_package_file(wheel_path):
    files = [path for path in PACKAGE.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    archived_names = {name for name in zipfile.ZipFile(wheel_path).namelist() if name.startswith("adwhy/")}
    assert archived_names == {path.relative_to(PACKAGE.parent).as_posix() for path in files} >= {"adwhy/py.typed"}


def test_imported_libraries_are_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [names for extra, names in project["optional-dependencies"].items() if extra != "test"]
    declared_distributions = {re.split("[><=;[]", name)[0] for name in chain(project["dependencies"], *extras)}
    nodes = [node for path in PACKAGE.rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    # pandas is named only in annotations.
    third_party_modules = (
        {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"adwhy", "pandas"}
    )
    distributions_by_module = packages_distributions()
    assert not {
        name
        for name in third_party_modules
        if not declared_distributions
        & {distribution.lower().replace("_", "-") for distribution in distributions_by_module[name]}
    }


def test_installed_demo_finds_planted_words_offline(wheel_path, tmp_path):
    """The new environment reuses this one's site-packages, but not its editable installation of adwhy."""
    python = tmp_path / "venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    environment = os.environ | {"PYTHONPATH": "", "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    pip_command = [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel_path]
    subprocess.run(pip_command, env=environment, check=True)
    next(tmp_path.glob("venv/**/site-packages")).joinpath("libraries.pth").write_text(site.getsitepackages()[-1])
    process = subprocess.run(
        [python.with_name("adwhy"), "demo"], cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stderr
    assert "Click rate: better than average" in process.stdout
    assert "The totals match the platform's own" in process.stdout
    report = (tmp_path / "adwhy-demo" / "report.html").read_text(encoding="utf-8")
    assert "affordable" in report.partition('id="works"')[2][:9000]
    shown_commands = set(re.findall(r"^\$ adwhy (\S+)", process.stdout, re.MULTILINE))
    assert shown_commands >= {name for name, task in TASKS.items() if task.group} - set(OMITTED_COMMANDS)
    assert "Subjects differ" in (tmp_path / "adwhy-demo" / "tour.txt").read_text(encoding="utf-8")
