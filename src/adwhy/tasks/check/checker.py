"""The checks that need no table: limits, claims and the attribution of quotations."""

from collections.abc import Sequence
from datetime import date

from adwhy.data.text_limits import CopyField, CopyPlatform
from adwhy.tasks.check.claims.ad_claims import check_ad_claims, parse_ad_texts
from adwhy.tasks.check.claims.catalog import Catalog
from adwhy.tasks.check.findings import Finding
from adwhy.tasks.check.limits import check_limits
from adwhy.tasks.check.testimonials.testimonial_check import check_testimonials


def check_texts(
    texts: Sequence[str],
    *,
    platform: CopyPlatform | None = None,
    field: CopyField | None = None,
    catalog: Catalog | None = None,
    context: Sequence[str] = (),
) -> list[list[Finding]]:
    """Return each text's findings, in order of their start. `context` has the ad's other texts."""
    findings_by_text = []
    for text, findings in zip(texts, check_testimonials(texts), strict=True):
        findings += check_limits(text, platform, field) if platform else ()
        findings += check_ad_claims(parse_ad_texts([text, *context], catalog, date.today()))[0] if catalog else []
        findings_by_text.append(sorted(findings, key=lambda finding: finding.start))
    return findings_by_text
