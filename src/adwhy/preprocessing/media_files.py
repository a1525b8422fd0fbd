"""Hash media files by content, and decode images upright in RGB."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from pathlib import Path

from PIL import ExifTags, Image, ImageOps

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.preprocessing.animations import select_frame

MAX_PIXEL_COUNT = 50_000_000
_MAX_MEGAPIXELS = MAX_PIXEL_COUNT // 10**6
_MAX_FILE_BYTES = 4 * 2**30
_IMAGE_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "AVIF", "BMP", "DIB", "TIFF")
_TRANSPOSED_ORIENTATIONS = {5, 6, 7, 8}
"""The EXIF orientations that swap width and height."""


class MediaFileError(InputError):
    """One file cannot be used. `cause` is a clause that says why."""

    def __init__(self, path: str, cause: Message) -> None:
        super().__init__(Message("preprocessing.unusable_media_file", path=Path(path), cause=cause))
        self.path, self.cause = path, cause


@dataclass(frozen=True)
class DecodedMedia:
    """The frames that are read from one file. An image has one frame."""

    frames: list[Image.Image]
    """Upright, in RGB, and resized."""
    original_size: tuple[int, int]
    """Width and height of the upright original."""
    timestamps: tuple[float, ...] = (0.0,)
    """The time in seconds at which each frame appears."""
    frame_indices: tuple[int, ...] = (0,)
    """For each equal interval of the duration, the index of the frame that is displayed at its midpoint."""
    duration: float = 0.0


def hash_media_file(path: str) -> str:
    """Return the SHA-256 of the content, so that renamed and copied files are equal."""
    if "://" in path:
        raise MediaFileError(path, Message("preprocessing.file_is_url"))
    try:
        if not Path(path).is_file():
            code = "preprocessing.not_a_file" if Path(path).exists() else "preprocessing.file_missing"
            raise MediaFileError(path, Message(code))
        status = Path(path).stat()
        if status.st_size > _MAX_FILE_BYTES:
            raise MediaFileError(path, Message("preprocessing.file_too_large", max_gigabytes=_MAX_FILE_BYTES // 2**30))
        return _hash_file(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError as error:
        raise MediaFileError(path, Message("preprocessing.file_unreadable", cause=error.strerror)) from error


@lru_cache(maxsize=262_144)
def _hash_file(path: str, *_version: int) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_pixel_count(path: str, width: int, height: int) -> None:
    if width * height > MAX_PIXEL_COUNT:
        cause = Message(
            "preprocessing.dimensions_too_large", width=width, height=height, max_megapixels=_MAX_MEGAPIXELS
        )
        raise MediaFileError(path, cause)


def compute_scaled_size(size: tuple[int, int], image_size: int) -> tuple[int, int]:
    """Scale `size` so that its longer side is `image_size`, keeping the aspect ratio."""
    return max(1, round(size[0] * image_size / max(size))), max(1, round(size[1] * image_size / max(size)))


def resize_image(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    return image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)


def read_image(path: str, image_size: int) -> DecodedMedia:
    """Decode an image with its longer side scaled to `image_size`. `select_frame` chooses an animation's frame."""
    try:
        # Given a path, Pillow memory-maps an uncompressed TIFF with its rotated size, which scrambles the rows.
        with Path(path).open("rb") as file, Image.open(file, formats=_IMAGE_FORMATS) as image:
            check_pixel_count(path, *image.size)
            width, height = image.size
            # A JPEG can be decoded at a fraction of its size.
            image.draft(None, compute_scaled_size(image.size, 2 * image_size))
            image.load()  # A TIFF reports its upright size, and drops its orientation tag once it is loaded.
            is_transposed = image.getexif().get(ExifTags.Base.Orientation) in _TRANSPOSED_ORIENTATIONS
            size = (height, width) if is_transposed else (width, height)
            frame = ImageOps.exif_transpose(select_frame(image))
    except MediaFileError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise MediaFileError(path, Message("preprocessing.too_many_pixels", max_megapixels=_MAX_MEGAPIXELS)) from error
    except Exception as error:  # Each of Pillow's decoders raises its own exception types.
        raise MediaFileError(path, Message("preprocessing.invalid_image")) from error
    return DecodedMedia([resize_image(frame, compute_scaled_size(size, image_size))], size)


def encode_jpeg(image: Image.Image) -> bytes:
    """Encode only the pixels, so that the original's comments and metadata stay out of a page."""
    image.save(buffer := BytesIO(), "JPEG", quality=75, comment=b"")
    return buffer.getvalue()
