"""Encode an image, or a video's frames, as one vector."""

from torch import Tensor, nn
from torch.nn.functional import gelu

from adwhy.nn.batches import MediaBatch
from adwhy.nn.pooling import POOLING_FACTORIES
from adwhy.preprocessing.encoded_rows import TEMPORAL_WINDOW_COUNT
from adwhy.preprocessing.media_input import MediaInput

_POSITION_SCALE = 3.0
"""Keeps a frame's few position features from being swamped by its many image features."""


class MediaEncoder(nn.Module):
    """Projects each frame and its position, then pools with attention conditioned on the fields."""

    output_size = 64

    def __init__(self, media_input: MediaInput, condition_size: int) -> None:
        super().__init__()
        self.projection = nn.Linear(len(media_input.means), self.output_size)
        self.position_projection = nn.Linear(TEMPORAL_WINDOW_COUNT, self.output_size, bias=False)
        self.pooling = POOLING_FACTORIES["conditional"](self.output_size, condition_size)

    def forward(self, media: MediaBatch, condition: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vectors, zero for a row without a file, and the attention weights (row_count, frame_count)."""
        frames = gelu(
            self.projection(media.features) + _POSITION_SCALE * self.position_projection(media.temporal_weights)
        )
        pooled, frame_weights = self.pooling(frames, media.frame_mask, condition)
        return pooled, frame_weights
