"""Write one draft's rewrites: generate, validate, score, combine and select."""

import zlib
from dataclasses import replace
from functools import partial

from adwhy.core.model_config import DEFAULT_BACKBONE
from adwhy.data.text_limits import CopyField, get_text_limit, infer_copy_field
from adwhy.models.fitted_model import FittedModel
from adwhy.preprocessing.encoders import TEXT_ERROR_HINT, TextEncoder
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.tasks import drafts
from adwhy.tasks.check import Catalog, Finding, check_texts
from adwhy.tasks.drafts import ReferenceAds, RowCells
from adwhy.tasks.write.casing import convert_to_sentence_case, match_case
from adwhy.tasks.write.changes import Change, find_changes, list_words
from adwhy.tasks.write.config import WriteOptions
from adwhy.tasks.write.filling import select_filled_texts
from adwhy.tasks.write.generation import GenerationRequest, Generator
from adwhy.tasks.write.invariants import InvariantFinder
from adwhy.tasks.write.ranking import CandidateScorer, ScoredCandidate, select_varied
from adwhy.tasks.write.requests import GAP_PATTERN, build_fill_request, build_rewrite_request
from adwhy.tasks.write.results import DraftRewrites, Rewrite, WordChange
from adwhy.tasks.write.rewriting import RewriteSearch
from adwhy.tasks.write.validation import Validator
from adwhy.tasks.write.vocabulary import AllWords, is_supported_language, load_common_words
from adwhy.tasks.write.winning_phrases import WinningPhrases
from adwhy.tasks.write.wording import COMMON_WORD_BRANDS, get_wording

MAX_DRAFT_LENGTH = 600


class Writer:
    """Without a generator, only rules and the account's phrases edit a draft, and nothing is downloaded."""

    def __init__(
        self,
        model: FittedModel,
        generator: Generator | None,
        reference_ads: ReferenceAds,
        catalog: Catalog | None = None,
    ) -> None:
        self._model, self._generator, self._catalog = model, generator, catalog
        self._audience_columns = reference_ads.audience_columns
        self._encoder: TextEncoder | None = None
        if generator:
            source = PretrainedSource.from_name(DEFAULT_BACKBONE, TEXT_ERROR_HINT)
            self._encoder = model.backend.load_text_encoder(source)
        finder = InvariantFinder(load_common_words() if generator else AllWords(), COMMON_WORD_BRANDS)
        self._winning_phrases = WinningPhrases(model, reference_ads, finder)
        self._finder = finder.add_names(self._winning_phrases.names)

    def write_rewrites(self, cells: RowCells, column: str, options: WriteOptions) -> DraftRewrites:
        """`cells` has every input of the model."""
        original = str(cells[column] or "").strip()
        if not list_words(original) and not GAP_PATTERN.search(original):
            return DraftRewrites(original, shortage_cause="empty")
        if len(original) > MAX_DRAFT_LENGTH:
            return DraftRewrites(original, shortage_cause="too_long")
        if not is_supported_language(original, self._finder.common_words):
            return DraftRewrites(original, shortage_cause="language")
        if GAP_PATTERN.search(original) and not self._generator:
            return DraftRewrites(original, shortage_cause="generator")
        validator = self._build_validator(cells, column, original, options)
        scorer, is_template = CandidateScorer(self._model, cells, column), bool(GAP_PATTERN.search(original))
        rules, seed = self._list_rules(scorer, options), _derive_seed(original, options)
        if is_template:
            request = build_fill_request(validator.draft, options.words, validator.finder, rules)
            candidates = select_filled_texts(validator, self._generate_texts(request, seed), options.words)
            ranked = sorted(scorer.score_candidates(candidates[: 2 * options.count]), key=lambda item: -item.score)
        else:
            request = build_rewrite_request(validator.draft, validator.style, validator.finder, rules)
            search = RewriteSearch(validator, scorer, self._generator, self._winning_phrases, options.count)
            ranked = search.rank_rewrites(self._generate_texts(request, seed))
        rewrites = tuple(
            self._build_rewrite(item, original, is_template=is_template)
            for item in select_varied(ranked, original, options.count)
        )
        if len(rewrites) == options.count:
            return DraftRewrites(original, rewrites)
        causes = [cause for cause, _ in (+validator.rejections).most_common()]
        return DraftRewrites(
            original, rewrites, "limit" if "limit" in causes else causes[0] if causes else "no_candidates"
        )

    def _generate_texts(self, request: GenerationRequest, seed: int) -> list[str]:
        return self._generator.generate_texts(request, seed) if self._generator else []

    def _build_validator(self, cells: RowCells, column: str, original: str, options: WriteOptions) -> Validator:
        other_texts = [str(value) for name, value in cells.items() if name != column and isinstance(value, str)]
        texts = [str(cells[name] or "") for name in self._model.metadata.roles.text if name != column]
        names = drafts.extract_field_names(cells).union(*map(drafts.extract_proper_names, texts))
        finder = replace(self._finder.add_names(names), kept_phrases=options.keep).add_ambiguous_names(original)

        def check_text(text: str) -> list[Finding]:
            field = _get_copy_field(column, options)
            return check_texts(
                [text], platform=options.platform, field=field, catalog=self._catalog, context=other_texts
            )[0]

        # Without a vocabulary, lower case would hide the names.
        draft = convert_to_sentence_case(original, finder) if self._generator else original
        # Only a shorter text can bring a draft within its limit.
        is_too_long = any(finding.verdict in ("too_long", "truncated") for finding in check_text(original))
        style = "shorter" if is_too_long and options.style == "better" else options.style
        return Validator(original, draft, style, finder, self._encoder, check_text)

    def _list_rules(self, scorer: CandidateScorer, options: WriteOptions) -> list[str]:
        """Return the instructions that depend on the audience and the platform."""
        wording, rules = get_wording(str(scorer.cells[scorer.column])), []
        audiences = [
            str(scorer.cells[name])
            for name in self._audience_columns
            if name in self._model.metadata.roles.field and scorer.cells[name]
        ]
        if audiences:
            rules.append(wording.audience_rule.format(audience=", ".join(audiences)))
        if options.platform:
            limit = get_text_limit(options.platform, _get_copy_field(scorer.column, options))
            rules.append(wording.length_rule.format(length=limit.max_length))
        return rules

    def _build_rewrite(self, item: ScoredCandidate, original: str, *, is_template: bool) -> Rewrite:
        candidate, has_gain = item.candidate, self._model.metadata.backtest.beats_baseline and not is_template
        text = match_case(candidate.text, original)
        changes = find_changes(original, text)
        return Rewrite(
            text=text,
            score=item.score,
            gain=item.gain if has_gain else None,
            gain_std=item.gain_std if has_gain else None,
            similarity=candidate.similarity,
            changes=tuple(map(partial(_describe_change, original), changes)),
            origins=candidate.origins,
            phrase=candidate.phrase,
            source=candidate.source,
        )


def _get_copy_field(column: str, options: WriteOptions) -> CopyField | None:
    return options.field or infer_copy_field(column)


def _derive_seed(draft: str, options: WriteOptions) -> int:
    """A draft's rewrites do not depend on the other rows."""
    return zlib.crc32(draft.encode(errors="replace"), options.seed) >> 1


def _describe_change(original: str, change: Change) -> WordChange:
    return WordChange(original[change.start : change.end].strip(" _＿"), change.text.strip())
