"""Imperceptible perturbations of an image that may still move its score (after Cohen et al. 2021)."""

from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image

from adwhy.preprocessing.encoders import ImageEncoder
from adwhy.preprocessing.media_files import compute_scaled_size, resize_image
from adwhy.stats.arrays import Floats

MAX_PIXEL_DELTA = 2
"""The maximum change of a pixel value under an invisible perturbation, on a scale of 255."""
_GRADIENT_STEP_COUNT, _QUERY_COUNT = 4, 48
_JPEG_QUALITY = 75


@dataclass(frozen=True)
class PerturbationTarget:
    """One image of one ad."""

    original_image: Image.Image
    input_image: Image.Image
    """Resized to the backbone's input size."""
    backbone: ImageEncoder
    score_features: Callable[[Floats], Floats]
    """Maps features of this image, shape (variant_count, feature_count), to the ad's scores, shape (variant_count,)."""
    feature_stds: Floats
    """Over the training images, shape (feature_count,)."""
    compute_gradient: Callable[[Image.Image, Floats], Floats]
    """`GradientBackend.compute_pixel_gradient` for this backbone."""

    def score_image(self, image: Image.Image) -> float:
        return float(self.score_features(self.backbone.encode_images([image]))[0])

    def apply_perturbation(self, pixel_deltas: Floats) -> Image.Image:
        """Add `pixel_deltas`, shape (height, width, 3), rounded as in a file and clipped to `MAX_PIXEL_DELTA`."""
        pixels = np.asarray(self.input_image) + np.rint(pixel_deltas).clip(-MAX_PIXEL_DELTA, MAX_PIXEL_DELTA)
        return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))

    def create_zero_perturbation(self) -> Floats:
        return np.zeros((self.input_image.height, self.input_image.width, 3))


def reencode_as_jpeg(target: PerturbationTarget, rng: np.random.Generator) -> Image.Image:
    target.original_image.save(buffer := BytesIO(), "JPEG", quality=_JPEG_QUALITY)
    return resize_image(Image.open(buffer), target.input_image.size)


def halve_resolution(target: PerturbationTarget, rng: np.random.Generator) -> Image.Image:
    size = target.original_image.size
    halved_image = resize_image(target.original_image, compute_scaled_size(size, max(size) // 2 or 1))
    return resize_image(halved_image, target.input_image.size)


def add_random_noise(target: PerturbationTarget, rng: np.random.Generator) -> Image.Image:
    shape = target.create_zero_perturbation().shape
    return target.apply_perturbation(rng.choice([-MAX_PIXEL_DELTA, MAX_PIXEL_DELTA], shape))


def attack_with_queries(target: PerturbationTarget, rng: np.random.Generator) -> Image.Image:
    """Run a black-box attack: perturb shrinking random patches, and keep every change that raises the score."""
    deltas, best_score = target.create_zero_perturbation(), target.score_image(target.input_image)
    for side_fraction in np.geomspace(1, 0.15, _QUERY_COUNT):
        height, width = np.ceil(side_fraction * np.array(deltas.shape[:2])).astype(int)
        top, left = rng.integers(np.subtract(deltas.shape[:2], (height, width)) + 1)
        candidate = deltas.copy()
        # Broadcasting makes the patch a uniform tint, horizontal or vertical stripes, or noise.
        pattern_shape = rng.choice([1, height]), rng.choice([1, width]), 3
        pattern = rng.choice([-MAX_PIXEL_DELTA, MAX_PIXEL_DELTA], pattern_shape)
        candidate[top : top + height, left : left + width] = pattern
        if (score := target.score_image(target.apply_perturbation(candidate))) > best_score:
            deltas, best_score = candidate, score
    return target.apply_perturbation(deltas)


def attack_with_gradient(target: PerturbationTarget, rng: np.random.Generator) -> Image.Image:
    """Run a white-box attack: take steps along the sign of the gradient.

    The layers above the backbone are nearly linear and cheap, so their gradient uses finite differences.
    """
    features, steps = target.backbone.encode_images([target.input_image]), target.feature_stds / 2
    upper_scores, lower_scores = (target.score_features(features + sign * np.diag(steps)) for sign in (1, -1))
    feature_gradient, deltas = (upper_scores - lower_scores) / steps, target.create_zero_perturbation()
    for _ in range(_GRADIENT_STEP_COUNT):
        gradient = target.compute_gradient(target.apply_perturbation(deltas), feature_gradient)
        deltas = (deltas + np.sign(gradient)).clip(-MAX_PIXEL_DELTA, MAX_PIXEL_DELTA)
    return target.apply_perturbation(deltas)


PERTURBATIONS: dict[str, Callable[[PerturbationTarget, np.random.Generator], Image.Image]] = {
    "resaved": reencode_as_jpeg,
    "resized": halve_resolution,
    "random": add_random_noise,
    "query": attack_with_queries,
    "gradient": attack_with_gradient,
}
