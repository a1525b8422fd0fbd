"""Generate with an OpenAI-compatible server that the user names."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar

import httpx2
import regex

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.tasks.write.generation import GenerationRequest, build_messages

API_KEY_VARIABLE = "ADWHY_GENERATOR_KEY"
_TIMEOUT = httpx2.Timeout(180, connect=10)
_VERSION_COUNT = 8
_VERSIONS_RULE = f"Write {_VERSION_COUNT} different versions in the text's language, each on a line of its own."
_MAX_TOKEN_COUNT, _MAX_LINE_COUNT, _MAX_CAUSE_LENGTH = 2048, 40, 200
_REASONING_PATTERN = regex.compile(r"(?s)<think>.*?(?:</think>|$)")
_LIST_MARKER_PATTERN = regex.compile(r"^(?:\d{1,2}[.)]\s+|\d{1,2}[．）]|[-*•]\s+|・)")
_WRAPPED_LINE_PATTERN = regex.compile(r'(?|"([^"]*)"|“([^“”]*)”|「([^「」]*)」|\*\*([^*]*)\*\*)')


class ServerGenerator:
    """Implements `Generator`. It sends to that one address: it follows no redirect, and plain HTTP uses no proxy."""

    rewrites_whole_texts: ClassVar[bool] = True

    def __init__(self, url: str, model_name: str | None) -> None:
        try:
            parsed_url = httpx2.URL(url.strip().rstrip("/").removesuffix("/chat/completions"))
        except httpx2.InvalidURL:
            raise InputError(Message("write.invalid_generator_url")) from None
        if parsed_url.scheme not in ("http", "https") or not parsed_url.host or parsed_url.userinfo or parsed_url.query:
            raise InputError(Message("write.invalid_generator_url"))
        self._base_url = str(parsed_url).rstrip("/") + "/v1" * (parsed_url.path == "/")
        self._model_name = model_name

    def _send_request(self, path: str, body: dict[str, Any] | None = None) -> httpx2.Response:
        api_key, url = os.environ.get(API_KEY_VARIABLE, "").strip(), f"{self._base_url}/{path}"
        try:
            return httpx2.request(
                "POST" if body else "GET",
                url,
                json=body,
                headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
                timeout=_TIMEOUT,
                trust_env=url.startswith("https"),
            )
        except (httpx2.HTTPError, UnicodeError) as error:  # Only the type is shown, since the text may have the key.
            cause = type(error).__name__
        raise InputError(Message("write.generator_unreachable", url=self._base_url, cause=cause))

    def _resolve_model_name(self) -> str:
        """Take the first model that the server lists. A server of one model may list none, and ignores the name."""
        if self._model_name is None:
            response = self._send_request("models")
            try:
                self._model_name = str(response.json()["data"][0]["id"])
            except (ValueError, LookupError, TypeError):
                self._model_name = "default"
        return self._model_name

    def generate_texts(self, request: GenerationRequest, seed: int) -> list[str]:
        """Ask for a list in one response, since Ollama ignores the parameter `n`."""
        system_prompt = " ".join([request.system_prompt, _VERSIONS_RULE, *request.server_rules])
        messages = build_messages(system_prompt, request.instruction, request.text)
        body = {"model": self._resolve_model_name(), "messages": messages, "seed": seed, "max_tokens": _MAX_TOKEN_COUNT}
        response = self._send_request("chat/completions", body)
        if not response.is_success:
            if response.status_code in (401, 403):
                raise InputError(Message("write.generator_denied", url=self._base_url, variable=API_KEY_VARIABLE))
            cause = f"HTTP {response.status_code} {' '.join(response.text.split())[:_MAX_CAUSE_LENGTH]}".strip()
            raise InputError(Message("write.generator_failed", url=self._base_url, cause=cause))
        try:
            contents = [choice["message"]["content"] or "" for choice in response.json()["choices"]]
            return [line for content in contents for line in _parse_lines(content)][:_MAX_LINE_COUNT]
        except (ValueError, LookupError, TypeError):
            raise InputError(Message("write.generator_incompatible", url=self._base_url)) from None

    def select_fluent_texts(self, draft: str, texts: Sequence[str]) -> list[str]:
        """The chat API scores no given text, so the server's fluency is trusted."""
        return list(texts)


def _parse_lines(content: str) -> list[str]:
    lines = (_LIST_MARKER_PATTERN.sub("", line.strip()) for line in _REASONING_PATTERN.sub("", content).splitlines())
    return [
        match[1] if (match := _WRAPPED_LINE_PATTERN.fullmatch(line)) else line
        for line in lines
        if line and not line.endswith((":", "："))
    ]
