"""Add banners and videos, with known effects on the click rate, to a simulated account's ads."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logit

from adwhy.simulate.account import SimulatedAccount
from adwhy.simulate.ad_copy import TEMPLATES_BY_LANGUAGE
from adwhy.simulate.drawing import draw_banner, draw_video

_OFFER_SECONDS = 2
_GROUND_TRUTH_SCHEMA: dict[str, Any] = {
    "Image": pl.String,
    "Video": pl.String,
    "offer_box": pl.List(pl.Int64),
    "seconds": pl.Int64,
    "offer_second": pl.Int64,
}


@dataclass(frozen=True)
class TrueMediaEffects:
    """An offer's effect on the log-odds of a click."""

    banner_offer: float = 0.5
    video_opening_offer: float = 0.5
    """For an offer in a video's first two seconds. A later offer has no effect."""


def add_media(
    account: SimulatedAccount,
    folder: str | os.PathLike[str],
    *,
    images: float = 0.6,
    videos: float = 0.3,
    planted: TrueMediaEffects | None = None,
    seed: int = 0,
) -> SimulatedAccount:
    """Draw banners and videos for a simulated account, and redraw its clicks and conversions with their effects.

    Parameters
    ----------
    account : SimulatedAccount
        The result of `simulate_account`.
    folder : str or path-like
        The directory to write the media files to. It is created if necessary.
    images : float, default 0.6
        The share of ads that get a banner.
    videos : float, default 0.3
        The share of ads that get a video. Videos need the `video` extra.
    planted : TrueMediaEffects, optional
        Replaces the default effects of an offer.
    seed : int, default 0
        The random seed.

    Returns
    -------
    SimulatedAccount
        A copy whose tables also have the absolute paths `Image` and `Video`. `ad_truth` and `draft_truth` also have a
        banner's `offer_box`, and a video's `seconds` and `offer_second`.

    Examples
    --------
    >>> account = add_media(adwhy.simulate_account(ads=360), "media")
    """
    rng, true_effects = np.random.default_rng(seed), planted or TrueMediaEffects()
    output_directory = Path(folder).absolute()
    output_directory.mkdir(parents=True, exist_ok=True)

    def add_media_columns(ground_truth: pl.DataFrame, file_prefix: str) -> pl.DataFrame:
        media_rows = [
            _draw_media_files(output_directory / f"{file_prefix}-{number}", images, videos, rng)
            for number in range(1, len(ground_truth) + 1)
        ]
        ground_truth = ground_truth.hstack(pl.DataFrame(media_rows, schema=_GROUND_TRUTH_SCHEMA))
        effects = true_effects.banner_offer * ground_truth["offer_box"].is_not_null().to_numpy()
        effects += true_effects.video_opening_offer * ground_truth["offer_second"].eq_missing(0).to_numpy()
        return ground_truth.with_columns(ctr=pl.Series(expit(logit(ground_truth["ctr"].to_numpy()) + effects)))

    ad_truth, draft_truth = add_media_columns(account.ad_truth, "ad"), add_media_columns(account.draft_truth, "draft")
    headers = next(
        templates.headers for templates in TEMPLATES_BY_LANGUAGE.values() if templates.headers["ad"] in account.daily
    )
    daily_truth = account.daily.select(ad=headers["ad"]).join(ad_truth, on="ad", how="left", maintain_order="left")
    clicks = rng.binomial(account.daily[headers["impressions"]].to_numpy(), daily_truth["ctr"].to_numpy())
    conversions = rng.poisson(clicks * daily_truth["cvr"].to_numpy())
    columns = [name for name, share in (("Image", images), ("Video", videos)) if share]
    return replace(
        account,
        daily=account.daily.with_columns(
            pl.Series(headers["clicks"], clicks), pl.Series(headers["conversions"], conversions), *daily_truth[columns]
        ),
        drafts=account.drafts.with_columns(*draft_truth[columns]),
        ad_truth=ad_truth,
        draft_truth=draft_truth,
    )


def _draw_media_files(
    path_stem: Path, image_share: float, video_share: float, rng: np.random.Generator
) -> dict[str, Any]:
    """Draw one ad's media. Half of the banners show the offer; 40% of videos open with it, and 40% show it later."""
    row: dict[str, Any] = {}
    if rng.random() < image_share:
        path = path_stem.with_suffix(".png")
        row |= {"Image": str(path), "offer_box": draw_banner(path, rng, has_offer=rng.random() < 0.5)}
    if rng.random() < video_share:
        path, seconds = path_stem.with_suffix(".mp4"), int(rng.integers(6, 16))
        late_start = int(rng.integers(_OFFER_SECONDS + 1, seconds - _OFFER_SECONDS + 1))
        start = (0, 0, late_start, late_start, None)[rng.integers(5)]
        draw_video(path, rng, seconds, None if start is None else (start, start + _OFFER_SECONDS))
        row |= {"Video": str(path), "seconds": seconds, "offer_second": start}
    return row
