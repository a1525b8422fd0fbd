"""The sentences that describe a planned test, for the report and the command."""

from adwhy.core.messages import Message, translate
from adwhy.stats.experiments.planning import POWER
from adwhy.tasks.drafts.results import PlannedTest


def describe_test_size(test: PlannedTest) -> str:
    """`test` must have a `planned_size`."""
    arm_count, size = 1 + len(test.drafts), test.planned_size or 0
    parameters = {
        "size": size,
        "arm_size": size // arm_count,
        "arm_count": arm_count,
        "lift": test.lift,
        "power": POWER,
    }
    sentences = [Message(f"drafts.size_{test.unit}", **parameters)]
    sentences += [Message("drafts.size_days", days=test.days)] if test.days else []
    sentences += [Message("drafts.size_spend", spend=test.spend)] if test.spend else []
    return translate("core.separator_sentence").join(map(str, sentences))
