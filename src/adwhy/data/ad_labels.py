"""Labels that tell ads apart."""

import polars as pl


def label_ads(ads: pl.DataFrame) -> pl.Series:
    """Return each ad's name. A name that repeats is followed by its ad set, campaign or ID, whichever first differs.

    `ads` has the columns `ad`, `name`, `campaign` and `ad_set`.
    """
    frame = ads.select(pl.col("ad", "name", "campaign", "ad_set").cast(pl.String)).with_columns(
        name=pl.coalesce("name", "ad")
    )
    label = pl.when(pl.col("name").is_unique()).then("name")
    choices = [label]
    for columns in (["ad_set"], ["campaign"], ["campaign", "ad_set"], ["ad"], ["campaign", "ad_set", "ad"]):
        qualifier = pl.concat_str(columns, separator=" / ", ignore_nulls=True)
        is_distinct = (qualifier.n_unique() == pl.len()).over("name") & (qualifier != "")
        choices.append(pl.when(is_distinct).then(pl.format("{} ({})", "name", qualifier)))
    return frame.select(label=pl.coalesce(*choices, "name")).to_series()
