"""Generate with an instruction-tuned language model on this machine."""

import math
from collections.abc import Sequence
from datetime import date
from functools import cache, lru_cache
from typing import ClassVar

import numpy as np
from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.models.decoder import DECODER_ERROR_HINT, DecoderBackend, TokenTree
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.tasks.write.beam_search import BeamSearch, Branch, Prompt, Segment, TokenIds
from adwhy.tasks.write.fluency import compute_fluency_losses, count_common_tokens
from adwhy.tasks.write.generation import FixedText, GenerationRequest, build_messages
from adwhy.tasks.write.wording import get_wording

_BEAM_WIDTH = 32
_MAX_SUFFIX_LOSS, _MAX_TOKEN_LOSS = 3.5, 12.5
_CACHED_PROMPT_COUNT = 4
_PROMPT_DATE = date(2025, 1, 1)
"""Some templates state the date, which would make a seed's result depend on the day."""


class LocalGenerator:
    """Implements `Generator`. Every result has the request's fixed texts and no banned token."""

    rewrites_whole_texts: ClassVar[bool] = False

    def __init__(self, source: PretrainedSource, backend: DecoderBackend) -> None:
        self._name, self._tokenizer = source.name, source.load_tokenizer(DECODER_ERROR_HINT)
        config = source.read_json("tokenizer_config.json", DECODER_ERROR_HINT)
        self._special_tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name in ("bos_token", "eos_token")
            if (token := config.get(name))
        }
        self._template_text = config.get("chat_template")
        if not self._template_text and (path := source.resolve_file("chat_template.jinja", DECODER_ERROR_HINT)):
            self._template_text = path.read_text(encoding="utf-8")
        if not isinstance(self._template_text, str) or "eos_token" not in self._special_tokens:
            raise InputError(Message("write.chat_template_missing", name=self._name))
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        self._compile_template = cache(environment.from_string)
        self._stop_ids = self._encode_text(self._special_tokens["eos_token"])
        self._decoder = backend.load_decoder(source)
        self._read_prefix_cached = lru_cache(_CACHED_PROMPT_COUNT)(self._read_prefix)

    def _encode_text(self, text: str) -> TokenIds:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def _encode_chat(self, system_prompt: str, instruction: str, text: str) -> TokenIds:
        try:
            prompt = self._compile_template(self._template_text).render(
                messages=build_messages(system_prompt, instruction, text),
                add_generation_prompt=True,
                enable_thinking=False,
                strftime_now=_PROMPT_DATE.strftime,
                **self._special_tokens,
            )
        except TemplateError as error:
            raise InputError(Message("write.chat_template_missing", name=self._name)) from error
        return self._encode_text(prompt)

    def _read_prefix(self, ids: TokenIds) -> TokenTree:
        return TokenTree.create_empty(self._decoder.state_shape).add_chain(self._decoder, ids)[0]

    def _build_branches(self, request: GenerationRequest) -> tuple[TokenIds, list[Branch]]:
        """Return the trunk's tokens, and a branch for each outline that starts between two of them."""
        encoding = self._tokenizer.encode(request.trunk, add_special_tokens=False)
        # Several tokens may share a character, and the last one ends it.
        length_by_offset = {0: 0} | {end: length for length, (_, end) in enumerate(encoding.offsets, 1)}
        encode_text = cache(self._encode_text)

        def build_segment(fixed_text: FixedText) -> Segment:
            return Segment(
                [encode_text(text) or self._stop_ids for text in fixed_text.alternatives],
                round(fixed_text.min_word_count * request.tokens_per_word),
                math.ceil(fixed_text.max_word_count * request.tokens_per_word),
            )

        return tuple(encoding.ids), [
            Branch(length_by_offset[prefix_length], list(map(build_segment, fixed_texts)))
            for prefix_length, fixed_texts in request.outlines
            if prefix_length in length_by_offset
        ]

    def _start_prompt(self, request: GenerationRequest, instruction: str) -> Prompt:
        ids, instruction_ids = (
            self._encode_chat(request.system_prompt, instruction, text) for text in (request.text, "")
        )
        prefix_length = min(count_common_tokens(ids, instruction_ids), len(ids) - 1)
        return Prompt(self._read_prefix_cached(ids[:prefix_length]), ids[prefix_length:])

    def generate_texts(self, request: GenerationRequest, seed: int) -> list[str]:
        trunk, branches = self._build_branches(request)
        if not branches:
            return []
        prompt = self._start_prompt(request, request.instruction)
        contrast = self._start_prompt(request, request.contrast_instruction) if request.contrast_instruction else None
        is_allowed = cache(lambda token_id: request.is_allowed(self._tokenizer.decode([token_id])))
        search = BeamSearch(self._decoder, is_allowed, _BEAM_WIDTH, request.min_join_score, np.random.default_rng(seed))
        results = search.find_texts(prompt, contrast, trunk, branches)
        return [
            self._tokenizer.decode(list(ids)).strip()
            for ids, score in results
            if score >= results[0][1] - request.max_score_deficit
        ]

    def select_fluent_texts(self, draft: str, texts: Sequence[str]) -> list[str]:
        if not texts:
            return []
        wording = get_wording(draft)
        prompt = self._encode_chat(wording.system, wording.fluency_prompt, "")
        # A final period reveals an incomplete sentence.
        draft_ids, *text_ids = (
            prompt[-1:] + self._encode_text(text + wording.period * text[-1].isalnum()) for text in (draft, *texts)
        )
        losses = compute_fluency_losses(self._decoder, self._read_prefix_cached(prompt[:-1]), draft_ids, text_ids)
        return [
            text
            for text, (suffix_loss, token_loss) in zip(texts, losses, strict=True)
            if suffix_loss < _MAX_SUFFIX_LOSS and token_loss < _MAX_TOKEN_LOSS
        ]
