"""Released keys, columns and option names still exist. Additions are allowed."""

import json
import re
from typing import Any

import pytest
import released_interfaces as interfaces
from stored_models import configure_backbones

from adwhy.readers.config import ReaderConfig
from adwhy.tasks.registry import TASKS, load_task
from adwhy.tasks.task_result import TaskResult

EXPECTED = json.loads(interfaces.EXPECTED_PATH.read_bytes())
UNDOCUMENTED_RENAMES = {"exported_on": "build_export_snapshot", "place": "interaction_index"}
"""A method and a parameter that the released manual did not mention, with their current names."""


@pytest.fixture(scope="module", autouse=True)
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("released")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        monkeypatch.setenv("COLUMNS", "200")
        configure_backbones(monkeypatch, directory / "hub")
        interfaces.write_inputs(directory)
        yield


def assert_names_kept(actual, expected):
    """Each list in `expected` must be a subsequence of the list under the same key in `actual`."""
    assert set(expected) - set(actual) == set()
    for key, expected_names in expected.items():
        assert [name for name in actual[key] if name in expected_names] == expected_names, key


@pytest.mark.parametrize("name", EXPECTED["outputs"])
def test_command_outputs_keep_released_keys(run_cli, name):
    assert_names_kept(interfaces.describe_command_outputs(run_cli, name), EXPECTED["outputs"][name])


def test_api_responses_keep_released_keys(run_cli, monkeypatch):
    assert_names_kept(interfaces.describe_api_responses(run_cli, monkeypatch), EXPECTED["api"])


def test_commands_keep_released_options(run_cli):
    options = {command: interfaces.list_command_options(run_cli, command) for command in EXPECTED["options"]}

    assert_names_kept(options, EXPECTED["options"])


def get_result_type(function):
    """A generated function has no return annotation, so read that of its task's `build_python_result`."""
    for task_name, registration in TASKS.items():
        if registration.python_name == function.__qualname__:
            result_type = interfaces.get_return_annotation(load_task(task_name).build_python_result)
            return TaskResult if result_type is Any else result_type
    return interfaces.get_return_annotation(function)


def test_python_functions_keep_released_parameters():
    expected_json = json.dumps(EXPECTED["parameters"])
    for released_name, current_name in UNDOCUMENTED_RENAMES.items():
        expected_json = re.sub(rf"\b{released_name}\b", current_name, expected_json)
    actual = interfaces.describe_python_parameters(get_result_type, {"reader_options": ReaderConfig.list_options()})

    assert_names_kept(actual, json.loads(expected_json))
