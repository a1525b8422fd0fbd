"""Measure the false alarms and the power of `funnel` and `assets` on simulated exports."""

from statistics import mean

import adwhy
from adwhy.simulate.funnels import simulate_asset_report, simulate_funnel_export

NULL_SEEDS, EFFECT_SEEDS = range(1000, 1200), range(2000, 2040)


def main() -> None:
    funnels = (adwhy.funnel(simulate_funnel_export(seed)).ads for seed in NULL_SEEDS)
    false_alarms = [any(step.verdict != "unclear" for ad in ads for step in ad.steps) for ads in funnels]
    print(f"funnel, accounts with a false verdict: {mean(false_alarms):.1%}")
    for step in ("hook", "hold", "click", "landing", "cart", "purchase"):
        funnels = (adwhy.funnel(simulate_funnel_export(seed, weak_step=step)).ads for seed in EFFECT_SEEDS)
        power = mean(ad.weakest_step == step for ads in funnels for ad in ads if ad.label == "Video 0")
        print(f"funnel, {step} at 0.6 times the rate: {power:.0%}")

    frames = (adwhy.assets(simulate_asset_report(seed)).to_frame() for seed in NULL_SEEDS)
    print(
        f"assets, reports with a false verdict: {mean((frame['verdict'] != 'unclear').any() for frame in frames):.1%}"
    )
    for factor in (0.7, 0.5):
        frames = (adwhy.assets(simulate_asset_report(seed, factor=factor)).to_frame() for seed in EFFECT_SEEDS)
        assets = [frame.filter(text="Headline 0", ad_group="Group 0").row(0, named=True) for frame in frames]
        power, last_share = (
            mean(asset["verdict"] == "below" for asset in assets),
            mean(asset["rank"] == 10 for asset in assets),
        )
        print(f"assets, {factor} times the rate: below in {power:.0%}, last in {last_share:.0%}")


if __name__ == "__main__":
    main()
