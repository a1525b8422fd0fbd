"""The behavior of Windows, emulated: its code pages, registry, file names, file locks and shells."""

import ast
import io
import json
import mimetypes
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer.core
from starlette.testclient import TestClient

import adwhy
from adwhy.core.errors import InputError
from adwhy.core.files import write_text
from adwhy.core.model_config import ModelConfig
from adwhy.interfaces.cli import main
from adwhy.interfaces.web import workspace
from adwhy.interfaces.web.app import create_app
from adwhy.interfaces.web.state import WorkbenchState

EXPORT = "Day,Campaign name,Impressions,Clicks,Spend\n2026-03-{day},春のセール,1000,10,5\n"


@pytest.fixture(autouse=True)
def export_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for day in (20, 21):
        write_text(f"広告 {day}.csv", EXPORT.format(day=day))


@pytest.mark.parametrize(
    ("arguments", "stream_name", "expected_text"),
    [(["--by", "campaign"], "stdout", "春のセール"), (["--by", "曜日別"], "stderr", "広告 20.csv")],
)
def test_redirected_output_is_utf8(monkeypatch, arguments, stream_name, expected_text):
    monkeypatch.setattr(sys, stream_name, stream := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    with pytest.raises(SystemExit):
        main(["breakdown", "広告 20.csv", *arguments])
    assert expected_text in stream.buffer.getvalue().decode()


def test_wildcards_are_expanded(monkeypatch, capsys):
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["adwhy", "inspect", "*.csv", "--json"])
    with pytest.raises(SystemExit):
        main()
    assert json.loads(capsys.readouterr().out)["totals"]["impressions"] == 2000


def test_static_files_ignore_the_registry(tmp_path):
    expected_types = {"common.js": "text/javascript", "workbench.css": "text/css", "icon.svg": "image/svg+xml"}
    for name in expected_types:
        mimetypes.add_type("text/plain", Path(name).suffix)
    (directory := workspace.Workspace(tmp_path / "workbench")).initialize_directory()
    client = TestClient(create_app(WorkbenchState(directory, ModelConfig())), base_url="http://127.0.0.1")
    types = {name: client.get(f"/static/{name}").headers["content-type"].split(";")[0] for name in expected_types}
    assert types == expected_types


@pytest.mark.parametrize("name", ["CON.csv", "nul", "com1.png/a.png", "a.csv:stream", "a?.csv", "a.csv ", "a./b.png"])
def test_reserved_upload_names_are_rejected(tmp_path, monkeypatch, name):
    monkeypatch.setattr(workspace, "sys", SimpleNamespace(platform="win32"))
    assert workspace.Workspace(tmp_path).resolve_path("media", "conversions/null.png")
    with pytest.raises(InputError, match="cannot be used as a file name"):
        workspace.Workspace(tmp_path).resolve_path("media", name)


def test_output_that_is_open_in_excel_is_reported(monkeypatch):
    def deny_access(*_):
        (error := PermissionError(13, "Access is denied")).winerror = 5
        raise error

    monkeypatch.setattr(Path, "replace", deny_access)
    with pytest.raises(InputError, match="open in another program"):
        write_text("広告 20.csv", "new")
    assert Path("広告 20.csv").read_text(encoding="utf-8") == EXPORT.format(day=20)


def test_source_never_uses_the_default_encoding():
    def lacks_encoding(call):
        name = call.func.attr if isinstance(call.func, ast.Attribute) else ""
        has_encoding = any(keyword.arg == "encoding" for keyword in call.keywords)
        modes = [argument.value for argument in call.args if isinstance(argument, ast.Constant)]
        is_text_open = name == "open" and (not call.args or any(mode in ("r", "w", "a", "x") for mode in modes))
        is_text_open = is_text_open and ast.unparse(call.func) != "av.open"  # PyAV opens media containers.
        return not has_encoding and (is_text_open or (name, len(call.args)) in (("read_text", 0), ("write_text", 1)))

    sources = {path: path.read_text(encoding="utf-8") for path in Path(adwhy.__file__).parent.rglob("*.py")}
    assert not [
        f"{path}:{node.lineno}"
        for path, source in sources.items()
        if "_text(" in source or "open(" in source
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and lacks_encoding(node)
    ]
