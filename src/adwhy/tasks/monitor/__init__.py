"""Alerts and the month's end, and what decisions take from the same detector: outages, shared drops and fatigue."""

from adwhy.tasks.monitor.diagnostics import AccountDiagnostics, diagnose_account
from adwhy.tasks.monitor.results import AccountEvent, FatigueResult
from adwhy.tasks.monitor.wording import describe_account_event, describe_fatigue

__all__ = [
    "AccountDiagnostics",
    "AccountEvent",
    "FatigueResult",
    "describe_account_event",
    "describe_fatigue",
    "diagnose_account",
]
