"""The running ads whose claims the catalog contradicts, with the spend at stake."""

import numpy as np

from adwhy.data.panel import AccountPanel
from adwhy.tasks.check.ad_copy import read_copy
from adwhy.tasks.check.claims.ad_claims import is_about_product, is_sold_out_finding
from adwhy.tasks.check.claims.catalog import Catalog
from adwhy.tasks.check.config import CheckConfig
from adwhy.tasks.check.results import LiveAd, LiveAds
from adwhy.tasks.decide import measure_delivery


def check_live_ads(panel: AccountPanel, catalog: Catalog, config: CheckConfig) -> LiveAds:
    """Check the copy of each running ad's last day. Running and weekly spend are defined as in `decide`."""
    ad_rows, delivery = panel.ad_rows, measure_delivery(panel)
    indices = np.flatnonzero(delivery.is_running)
    running_ads = ad_rows.ads[indices]
    copy = read_copy(ad_rows.table.take(running_ads["last_row"]), config)
    live_ads, matched_count = [], 0
    for index, ad, (ad_id, name, currency) in zip(
        indices, copy.ads, running_ads.select("ad", "name", "currency").rows(), strict=True
    ):
        texts = ad.parse_texts(catalog, config)
        findings = copy.locate_findings(ad, copy.check_claims(texts))
        matched_count += is_about_product(texts) or any(found.finding.verdict != "unknown" for found in findings)
        if contradictions := tuple(found for found in findings if found.finding.verdict == "contradicted"):
            is_sold_out = any(is_sold_out_finding(found.finding) for found in contradictions)
            weekly_spend = float(delivery.weekly_spend[index])
            live_ads.append(LiveAd(ad_id, name or ad_id, is_sold_out, weekly_spend, currency, contradictions))
    return LiveAds(
        tuple(sorted(live_ads, key=lambda ad: -ad.weekly_spend)), len(indices), matched_count, ad_rows.has_dates
    )
