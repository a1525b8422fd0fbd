"""`adwhy.madex` and its result."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.explain.interactions import results
from adwhy.rendering.pages import render_view_fragment
from adwhy.rendering.progress_bars import show_progress
from adwhy.rendering.terminal import render_text
from adwhy.stats.arrays import Ints
from adwhy.tasks.madex import view
from adwhy.tasks.madex.config import MadexConfig, MadexName
from adwhy.tasks.madex.instances import segment_instance
from adwhy.tasks.madex.local_interactions import find_function_interactions


class LocalInteractions(results.LocalInteractions):
    """The interactions in one prediction. It prints as a table, and displays itself in a notebook.

    Attributes
    ----------
    interactions : tuple
        Strongest first. Each has its `parts` and a signed `effect`: what they add to the score when all are present,
        beyond their main effects.
    parts : tuple of Part
        The words, regions, frames or fields of the instance.
    effects : tuple of float
        The main effect of each part.
    score : float
        The score of the unmasked instance.
    about : str
        What the score is, such as an outcome's name or `log-odds`.
    additive_fit, fit : float
        The fraction of the score's variance near the instance that is explained without and with the interactions.
    method : str
        The method that proposed the candidates.
    queries : int
        The number of predictions that were made.
    segments : ndarray of shape (height, width) or None
        For an image given to `adwhy.madex`, the index into `parts` of each pixel.
    """

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to JSON values.

        Returns
        -------
        dict
            One line of the file that `adwhy madex --out` writes.

        Examples
        --------
        >>> model.madex("drafts.csv")[0].to_dict()["interactions"]
        """
        return view.build_madex_record(self)

    def picture(self, image: Image.Image, interaction_index: int = 0) -> Image.Image:
        """Fade an image except for the regions of one interaction.

        Parameters
        ----------
        image : PIL.Image.Image
            The image that was explained, upright.
        interaction_index : int, default 0
            An index into `interactions`; by default the strongest.

        Returns
        -------
        PIL.Image.Image
            An RGB copy of `image`.

        Examples
        --------
        >>> adwhy.madex(classify_images, image).picture(image).save("interaction.png")
        """
        if self.segments is None or self.segments.shape != image.size[::-1]:
            raise InputError(Message("madex.different_image"))
        if interaction_index >= len(self.interactions):
            raise InputError(
                Message("madex.no_such_interaction", index=interaction_index, count=len(self.interactions))
            )
        part_indices = [self.parts.index(part) for part in self.interactions[interaction_index].parts]
        region_mask, pixels = np.isin(self.segments, part_indices), np.asarray(image.convert("RGB"))
        return Image.fromarray(np.where(region_mask[:, :, None], pixels, 191 + pixels // 4))

    def __repr__(self) -> str:
        return render_text(view.build_row_view(self))

    def _repr_html_(self) -> str:
        return render_view_fragment(view.build_row_view(self))


@show_progress()
def madex(
    function: Callable[[Any], Any],
    instance: Any,
    *,
    background: Any = None,
    segments: int | Ints = 12,
    label: int | str | None = None,
    probability: bool | None = None,
    method: MadexName | None = None,
    queries: int | None = None,
    seed: int | None = None,
) -> LocalInteractions:
    """Find the parts of one instance that interact in any function's prediction (MADEX, Tsang et al. 2020).

    Parameters
    ----------
    function : callable
        Takes a batch of instances with some parts masked. For each, it returns a score, a row of probabilities or
        logits, or what a transformers pipeline returns.
    instance : str, Path, PIL image, ndarray, DataFrame or dict
        A text, whose words are deleted; an image, whose superpixels take their mean color; or one row of a table,
        whose values are replaced from `background`. A three-dimensional array is an image.
    background : ndarray or DataFrame, optional
        Required for a row. A masked number takes its mean in these rows, and a category its most frequent value.
    segments : int or ndarray of shape (height, width), default 12
        For an image, the approximate number of superpixels, or the region of each pixel.
    label : int or str, optional
        The class whose log-odds are explained: a column index, or a pipeline's label. By default the predicted one.
    probability : bool, optional
        Whether a single score is a probability, and so explained as log-odds. By default, scores between 0 and 1 use
        the scale on which they are more additive.
    method : {"exact", "gradient", "nid"}, optional
        How candidate interactions are proposed. By default `exact` if that fits in `queries`, else `gradient`.
    queries : int, default 6000
        The maximum number of instances that `function` scores.
    seed : int, default 0
        The same seed gives the same result.

    Returns
    -------
    LocalInteractions
        `interactions`, strongest first, each with its `parts` and signed `effect`.

    Examples
    --------
    >>> def score_texts(texts):
    ...     return [("good" in text) * (1 - 2 * ("not" in text)) for text in texts]
    >>> [part.text for part in adwhy.madex(score_texts, "It is not good").interactions[0].parts]
    ['not', 'good']
    """
    config = MadexConfig.from_options(method=method, queries=queries, seed=seed)
    segmented_instance = segment_instance(instance, background, segments)
    result = find_function_interactions(function, segmented_instance, label, probability, config)
    return LocalInteractions(**vars(result))
