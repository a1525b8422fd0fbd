"""The `demo` command: the weekly work and a creative model on a simulated account, and then the other commands."""

import hashlib
from pathlib import Path
from typing import Annotated

from typer import Option

import adwhy
from adwhy.core.catalogs import LanguageName
from adwhy.core.errors import InputError
from adwhy.core.files import output_kinds, report_write_errors, write_text
from adwhy.core.files.output_checks import check_output_file
from adwhy.core.messages import Message
from adwhy.data.roles import ColumnRoles
from adwhy.interfaces.cli.demo_account import TARGET_CPA_BY_LANGUAGE, get_demo_title, simulate_tables, write_tables
from adwhy.interfaces.cli.demo_tour import TRANSCRIPT_OUTPUT, run_tour, simulate_tour_tables
from adwhy.models.serialization import check_model_directory_replaceable
from adwhy.readers.reader import read_table
from adwhy.rendering.records import write_csv
from adwhy.rendering.terminal import print_view
from adwhy.rendering.view import Paragraph
from adwhy.reporting.workbook import WORKBOOK_OUTPUT
from adwhy.tasks.base import TaskContext
from adwhy.tasks.explain.view import build_rows_view
from adwhy.tasks.fit.task import FitTask
from adwhy.tasks.predict.task import PREDICTIONS_OUTPUT
from adwhy.tasks.predict.view import build_predictions_view
from adwhy.tasks.registry import load_task

_MARKER_FILE = "SIMULATED.txt"
_MARKER_TEXT = "Everything in this folder comes from `adwhy demo`, and the account is simulated.\n"
"""Identifies the directory of an earlier demo, so it must not be reworded."""
_EXPLAINED_ROW_COUNT = 3
_HAS_TARGET_BY_COMMAND = {"changes": False, "decide": True, "brief": True}


def run_demo(
    out: Annotated[Path, Option(help="The directory to write.", metavar="DIR")] = Path("adwhy-demo"),
    language: Annotated[LanguageName, Option(help="The language of the ads and of the report.")] = "en",
    seed: Annotated[int, Option(help="Another seed gives another account.", metavar="N", min=0)] = 0,
) -> None:
    export_path, drafts_path, model_directory = out / "past.csv", out / "drafts.csv", out / "model"
    predictions_path, explanation_path = out / "ranked.csv", out / "drafts.html"
    actions_path, report_path = out / "forecast.csv", out / "report.html"
    workbook_path, transcript_path = report_path.with_suffix(".xlsx"), out / "tour.txt"
    kind_by_path = {
        transcript_path: TRANSCRIPT_OUTPUT,
        workbook_path: WORKBOOK_OUTPUT,
        predictions_path: PREDICTIONS_OUTPUT,
        explanation_path: output_kinds.HTML_PAGE_OUTPUT,
        actions_path: output_kinds.ADS_OUTPUT,
        report_path: output_kinds.HTML_PAGE_OUTPUT,
    }
    content_by_path = dict(zip((export_path, drafts_path), simulate_tables(language, seed), strict=True))
    tour_tables = simulate_tour_tables(content_by_path[drafts_path], seed)
    content_by_path |= {out / "tour" / name: content for name, content in tour_tables.items()}
    _check_demo_directory(out / _MARKER_FILE, [*content_by_path, model_directory, *kind_by_path], content_by_path)
    check_model_directory_replaceable(model_directory)
    for path, kind in kind_by_path.items():
        check_output_file(path, kind)

    digests = "".join(f"{_hash_content(content)}  {path.name}\n" for path, content in content_by_path.items())
    write_text(out / _MARKER_FILE, f"{_MARKER_TEXT}\n{digests}")
    write_tables(content_by_path)
    print_view([Paragraph(Message("cli.demo_tables", export_path=export_path, drafts_path=drafts_path))])

    target_cpa, title = TARGET_CPA_BY_LANGUAGE[language], get_demo_title(language)
    _show_weekly_work(export_path, target_cpa)

    _print_command(f"adwhy fit {export_path} --encoder gru --out {model_directory}")
    model = adwhy.fit(export_path, encoder="gru", seed=seed)
    model.save(model_directory)
    print_view(FitTask().build_view(model.fitted_model))

    _print_command(f"adwhy predict {model_directory} {drafts_path} --out {predictions_path}")
    predictions = model.predict(drafts_path)
    write_csv(predictions, predictions_path)
    print_view(build_predictions_view(predictions, model.roles, model.fitted_model.metadata.backtest, None))

    _print_command(f"adwhy explain {model_directory} {drafts_path} --out {explanation_path}")
    explanation = model.explain(drafts_path)
    explanation.save(explanation_path)
    print_view(build_rows_view(explanation.details, _EXPLAINED_ROW_COUNT))

    arguments = f"{export_path} --drafts {drafts_path} --model {model_directory} --target-cpa {target_cpa}"
    _print_command(f"adwhy report {arguments} --ads-out {actions_path} --out {report_path}")
    report = adwhy.report(export_path, drafts=drafts_path, model=model, target_cpa=target_cpa, title=title, seed=seed)
    report.save(report_path)
    report.save(workbook_path)
    write_csv(report.ads, actions_path)
    print_view(map(Paragraph, repr(report).splitlines()))

    run_tour(out, transcript_path)
    print_view([Paragraph(Message("cli.demo_next_step", path=report_path), style="bold")])


def _show_weekly_work(export_path: Path, target_cpa: float) -> None:
    """Run the commands that need no model, on one reading of the export."""
    context = TaskContext(read_table(export_path, ColumnRoles()))
    for name, has_target in _HAS_TARGET_BY_COMMAND.items():
        _print_command(f"adwhy {name} {export_path}" + (f" --target-cpa {target_cpa}" if has_target else ""))
        task = load_task(name)
        config = task.config_type.from_matching_options({"target_cpa": target_cpa} if has_target else {})
        print_view(task.build_view(task.run_checked(context, config)))


def _check_demo_directory(marker_path: Path, paths: list[Path], content_by_path: dict[Path, bytes]) -> None:
    """Reject files that are not from a demo, and tables that were edited or replaced since the marker listed them."""
    with report_write_errors(marker_path.parent):
        marker_text = marker_path.read_text(encoding="utf-8", errors="replace") if marker_path.exists() else ""
        for path in filter(Path.exists, [marker_path, *paths]):
            content = path.read_bytes() if path in content_by_path else None
            is_edited = content and content != content_by_path[path] and _hash_content(content) not in marker_text
            if is_edited or not marker_text.startswith(_MARKER_TEXT):
                raise InputError(Message("cli.not_from_demo", path=path))


def _hash_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _print_command(command: str) -> None:
    print_view([Paragraph(), Paragraph(f"$ {command}", style="bold cyan"), Paragraph()])
