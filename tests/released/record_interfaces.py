"""Write interfaces.json. It must run on the source of commit 6b5aed9:

PYTHONPATH=../released/src:tests python tests/released/record_interfaces.py
"""

import json
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import pytest
import released_interfaces as interfaces
from adwhy.cli import app, main
from stored_models import configure_backbones


def run_command(*arguments):
    with (
        redirect_stdout(StringIO()) as stdout,
        redirect_stderr(StringIO()) as stderr,
        pytest.raises(SystemExit) as exit_info,
    ):
        main(list(map(str, arguments)))
    return exit_info.value.code, stdout.getvalue(), stderr.getvalue()


def record_interfaces(monkeypatch, directory):
    monkeypatch.setenv("ADWHY_CACHE", str(directory / "cache"))
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.chdir(directory)
    configure_backbones(monkeypatch, directory / "hub")
    interfaces.write_inputs(directory)
    commands = [command.callback.__name__ for command in app.registered_commands]
    return {
        "outputs": {name: interfaces.describe_command_outputs(run_command, name) for name in interfaces.COMMANDS},
        "api": interfaces.describe_api_responses(run_command, monkeypatch),
        "options": {command: interfaces.list_command_options(run_command, command) for command in commands},
        "parameters": interfaces.describe_python_parameters(),
    }


if __name__ == "__main__":
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as temporary_directory:
        recorded = record_interfaces(patch, Path(temporary_directory))
    interfaces.EXPECTED_PATH.write_text(json.dumps(recorded, indent=1) + "\n", encoding="utf-8")
