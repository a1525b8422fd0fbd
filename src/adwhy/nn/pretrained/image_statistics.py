"""Image statistics that a backbone, trained to be invariant to color and layout, discards.

All are continuous in the pixels, so re-encoding an image barely changes them.
"""

import torch
from torch import Tensor

_COLOR_BIN_COUNT, _GRID_SIZE, _THUMBNAIL_SIZE = 5, 4, 48
IMAGE_STATISTIC_GROUP_SIZES = (_COLOR_BIN_COUNT**3, 3 * _GRID_SIZE**2, 12)
"""The sizes of the color histogram, the layout grid and the global statistics."""


def compute_image_statistics(image: Tensor) -> Tensor:
    """Map values from 0 to 1, shape (3, height, width), to (sum(IMAGE_STATISTIC_GROUP_SIZES),)."""
    thumbnail = _resize_by_averaging(image, _THUMBNAIL_SIZE)
    return torch.cat(
        [
            _compute_color_histogram(thumbnail.flatten(1)),
            _resize_by_averaging(thumbnail, _GRID_SIZE).flatten(),
            _compute_global_statistics(image, thumbnail),
        ]
    )


def _resize_by_averaging(image: Tensor, size: int) -> Tensor:
    """Equivalent to `adaptive_avg_pool2d`, which cannot be exported for images of varying size."""

    def build_weights(length: int) -> Tensor:
        cells, pixels = torch.arange(size, device=image.device)[:, None], torch.arange(length, device=image.device)
        overlaps = (((pixels + 1) * size > cells * length) & (pixels * size < (cells + 1) * length)).to(image.dtype)
        return overlaps / overlaps.sum(dim=1, keepdim=True)

    return build_weights(image.shape[1]) @ image @ build_weights(image.shape[2]).T


def _compute_color_histogram(pixels: Tensor) -> Tensor:
    """Return a soft-binned histogram. Its square root keeps a small badge from being negligible."""
    bin_centers = torch.arange(_COLOR_BIN_COUNT, device=pixels.device)[:, None]
    red, green, blue = (1 - ((_COLOR_BIN_COUNT - 1) * pixels[:, None] - bin_centers).abs()).clamp(min=0)
    frequencies: Tensor = (red[:, None] * green).flatten(0, 1) @ blue.T / pixels.shape[1]
    return (frequencies.flatten() + 1e-3).sqrt()


def _compute_global_statistics(image: Tensor, thumbnail: Tensor) -> Tensor:
    """Return aspect ratio, tint, brightness, contrast, saturation and edge density, on similar scales."""
    gray, thumbnail_gray, saturation = (
        image.mean(dim=0),
        thumbnail.mean(dim=0),
        thumbnail.amax(dim=0) - thumbnail.amin(dim=0),
    )
    # A trace would record the shape as a constant.
    log_aspect_ratio = (torch.ones_like(gray[0]).sum() / torch.ones_like(gray[:, 0]).sum()).log() / 10
    edge_densities = [
        4 * differences.abs().sum() / channel.numel()
        for channel in (gray, thumbnail_gray)
        for differences in (channel[1:] - channel[:-1], channel[:, 1:] - channel[:, :-1])
    ]
    moments = [
        moment for channel in (thumbnail_gray, saturation) for moment in (channel.mean(), (channel.var() + 1e-4).sqrt())
    ]
    return torch.stack(
        [
            log_aspect_ratio,
            log_aspect_ratio.abs(),
            (thumbnail[0] - thumbnail[2]).mean(),
            (thumbnail[1] - thumbnail_gray).mean(),
            *moments,
            *edge_densities,
        ]
    )
