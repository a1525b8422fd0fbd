"""Sequential detection of shifts in a rate, over a hierarchy of rows. All arrays have periods on their first axis."""

from adwhy.stats.incidents.detector import detect_incidents
from adwhy.stats.incidents.hierarchy import Scope, ScopeHierarchy
from adwhy.stats.incidents.inputs import DetectorSettings, MonitoredRate
from adwhy.stats.incidents.results import MAX_OUTAGE_RATIO, Incident

__all__ = [
    "MAX_OUTAGE_RATIO",
    "DetectorSettings",
    "Incident",
    "MonitoredRate",
    "Scope",
    "ScopeHierarchy",
    "detect_incidents",
]
