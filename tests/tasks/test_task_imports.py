"""A task imports another only through its package, and lists it in `depends_on`."""

from pathlib import Path

import grimp
import pytest

from adwhy import tasks
from adwhy.tasks.registry import TASKS, TASKS_WITHOUT_SECTION, load_task

PACKAGES = sorted(f"adwhy.tasks.{path.parent.name}" for path in Path(tasks.__file__).parent.glob("*/__init__.py"))


def get_task_package(module):
    return ".".join(module.split(".")[:3])


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("adwhy", cache_dir=None)


@pytest.mark.parametrize("package", PACKAGES)
def test_task_imports_only_declared_packages(graph, package):
    imported_modules = {
        imported_module
        for module in graph.find_descendants(package)
        for imported_module in graph.find_modules_directly_imported_by(module)
        if get_task_package(imported_module) in set(PACKAGES) - {package}
    }
    assert imported_modules <= set(PACKAGES)
    if task_names := [name for name, registration in TASKS.items() if registration.target.startswith(f"{package}.")]:
        declared_packages = {f"adwhy.tasks.{name}" for task in task_names for name in load_task(task).depends_on}
        assert imported_modules <= declared_packages


def test_tasks_that_the_report_does_not_import_have_no_section():
    assert not any(load_task(name).overrides("build_report_section") for name in TASKS_WITHOUT_SECTION)
