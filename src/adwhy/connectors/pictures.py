"""Downloads of the ads' pictures: without a token, within a size limit, and from the platform's own hosts."""

import hashlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import httpx2

from adwhy.connectors.base import Connector
from adwhy.core.files import write_atomically
from adwhy.core.messages import Message
from adwhy.core.progress import track_progress

MAX_PICTURE_BYTE_COUNT = 20 * 2**20
_SUFFIX_BY_FORMAT = {"JPEG": ".jpg", "MPO": ".jpg", "PNG": ".png", "GIF": ".gif", "WEBP": ".webp"}
_MAX_REDIRECT_COUNT, _THREAD_COUNT, _TIMEOUT_SECONDS = 3, 8, 30


class _PictureError(Exception):
    """The argument is the cause, as a `Message` or the transport's text. It holds no URL, since URLs are signed."""


@dataclass(frozen=True)
class PictureDownloader:
    connector: Connector
    http_client: httpx2.Client
    directory: Path

    def download_pictures(self, url_by_key: Mapping[str, str | None]) -> dict[str, Path]:
        """Return the file of each key, downloading those that `directory` lacks. Failures become one notice."""
        stored_paths = {path.stem: path for path in self.directory.glob("*.*")}
        stems = {key: hashlib.sha256(f"{self.connector.name}:{key}".encode()).hexdigest()[:24] for key in url_by_key}
        paths = {key: stored_paths[stem] for key, stem in stems.items() if stem in stored_paths}
        pending_urls = {key: url for key, url in url_by_key.items() if url and key not in paths}
        causes = []
        executor = ThreadPoolExecutor(_THREAD_COUNT)
        try:
            futures = {key: executor.submit(self._save_picture, url, stems[key]) for key, url in pending_urls.items()}
            with track_progress(Message("connectors.downloading_pictures"), len(futures)) as advance:
                for key, future in futures.items():
                    try:
                        paths[key] = future.result()
                    except _PictureError as error:
                        causes.append(error.args[0])
                    advance(1)
        finally:
            executor.shutdown(cancel_futures=True)
        if causes:
            self.connector.notices.append(Message("connectors.pictures_skipped", count=len(causes), cause=causes[0]))
        return paths

    def _save_picture(self, url: str, stem: str) -> Path:
        from PIL import Image

        try:
            content = self._download_content(url)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise _PictureError(type(error).__name__) from None
        try:
            with Image.open(BytesIO(content), formats=("JPEG", "PNG", "GIF", "WEBP")) as image:
                path = self.directory / f"{stem}{_SUFFIX_BY_FORMAT[str(image.format)]}"
                image.load()
        except (OSError, SyntaxError, Image.DecompressionBombError):
            raise _PictureError(Message("connectors.picture_unreadable")) from None
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
        return path

    def _download_content(self, text_url: str) -> bytes:
        url = httpx2.URL(text_url)
        for _ in range(_MAX_REDIRECT_COUNT + 1):
            url, headers = self._check_url(url), {"Accept-Encoding": "identity"}
            with self.http_client.stream("GET", url, headers=headers, timeout=_TIMEOUT_SECONDS) as response:
                if response.has_redirect_location:
                    url = url.join(response.headers["location"])
                    continue
                if not response.is_success:
                    break
                content = bytearray()
                for chunk in response.iter_raw():
                    content += chunk
                    if len(content) > MAX_PICTURE_BYTE_COUNT:
                        megabytes = MAX_PICTURE_BYTE_COUNT // 2**20
                        raise _PictureError(Message("connectors.picture_too_large", megabytes=megabytes))
                return bytes(content)
        raise _PictureError(f"HTTP {response.status_code}")

    def _check_url(self, url: httpx2.URL) -> httpx2.URL:
        """Return the URL to request. With an explicit base URL, its origin is the only one that is allowed."""
        connector, base_url = self.connector, self.connector.settings.base_url
        if "access_token" in url.params:
            url = url.copy_remove_param("access_token")
        if connector.settings.is_base_url_explicit:
            is_allowed = (url.scheme, url.host, url.port) == (base_url.scheme, base_url.host, base_url.port)
        else:
            is_allowed = url.port is None and any(
                f".{url.host}".endswith(f".{name}") for name in connector.picture_domains
            )
            url = url.copy_with(scheme="https") if is_allowed else url  # TikTok gives some URLs as HTTP.
        if not is_allowed or url.userinfo or connector.credentials.redact_text(str(url)) != str(url):
            raise _PictureError(
                Message("connectors.picture_host_refused", host=connector.credentials.redact_text(url.host))
            )
        return url
