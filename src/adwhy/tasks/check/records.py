"""The result of `check` as JSON and as tables."""

from typing import Any

import polars as pl

from adwhy.tasks.check.results import CellFinding, CheckedRow, CheckSummary, LiveAds

_FINDING_SCHEMA = {
    **{"source_index": int, "column": str, "kind": str, "start": int, "end": int, "text": str},
    **dict.fromkeys(("verdict", "severity", "evidence", "remedy", "attribute", "product", "speaker"), str),
    "score": float,
}
_LIVE_AD_SCHEMA = {"ad": str, "name": str, "sold_out": bool, "weekly_spend": float, "currency": str, "evidence": str}


def build_check_record(summary: CheckSummary) -> dict[str, Any]:
    distinct_rows = {id(row): row for row in summary.rows}
    records = {key: _build_row_record(row) for key, row in distinct_rows.items()}
    live_ads = {} if summary.live_ads is None else {"live_ads": _list_live_ad_records(summary.live_ads)}
    return {"rows": [records[id(row)] for row in summary.rows], **live_ads}


def build_findings_frame(summary: CheckSummary) -> pl.DataFrame:
    """Return a row for each finding. `source_index` counts the input's rows from 0."""
    rows = build_check_record(summary)["rows"]
    records = [{"source_index": index, **finding} for index, row in enumerate(rows) for finding in row["findings"]]
    return pl.DataFrame(records, schema=_FINDING_SCHEMA)


def build_live_ads_frame(live_ads: LiveAds | None) -> pl.DataFrame:
    return pl.DataFrame(_list_live_ad_records(live_ads) if live_ads else [], schema=_LIVE_AD_SCHEMA)


def _build_row_record(row: CheckedRow) -> dict[str, Any]:
    scores = {"sponsorship_score": row.sponsorship_score, "machine_score": row.machine_score}
    return {"findings": list(map(_build_finding_record, row.findings)), **_drop_nulls(scores)}


def _build_finding_record(found: CellFinding) -> dict[str, Any]:
    finding = found.finding
    sentences = {"evidence": str(finding.evidence), "remedy": str(finding.remedy)}
    return (
        _drop_nulls(vars(finding))
        | sentences
        | {"severity": finding.severity, "column": found.column, "text": found.text}
    )


def _list_live_ad_records(live_ads: LiveAds) -> list[dict[str, Any]]:
    return [
        dict(
            zip(
                _LIVE_AD_SCHEMA,
                (ad.ad, ad.name, ad.is_sold_out, round(ad.weekly_spend, 2), ad.currency, evidence),
                strict=True,
            )
        )
        for ad in live_ads.ads
        for evidence in [" ".join(dict.fromkeys(str(found.finding.evidence) for found in ad.findings))]
    ]


def _drop_nulls(record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if value is not None}
