"""The fitted vocabulary and encoders that convert rows to arrays."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from adwhy.core.distributed import NamedArrays
from adwhy.core.frozen_model import FrozenModel
from adwhy.core.model_config import ModelConfig
from adwhy.data.roles import ColumnRoles
from adwhy.preprocessing.backbone_selection import choose_layer_groups
from adwhy.preprocessing.chunked_encoding import encode_in_chunks
from adwhy.preprocessing.encoded_rows import EncodedRows
from adwhy.preprocessing.encoders import TEXT_ERROR_HINT, EncoderBackend, LayerGroups
from adwhy.preprocessing.fields import (
    FEATURES_PER_NUMERIC_FIELD,
    CategoricalEncoder,
    NumericEncoder,
    fit_field_encoders,
)
from adwhy.preprocessing.image_words import ImageWordEncoder
from adwhy.preprocessing.lexicon import Lexicon
from adwhy.preprocessing.media_input import FrameFeaturesByColumn, MediaInput
from adwhy.preprocessing.media_reader import MediaReader, VisionConfig
from adwhy.preprocessing.pretrained import AdaptedSource, PretrainedSource
from adwhy.preprocessing.tokenization import Word, split_words
from adwhy.preprocessing.truncation import compute_max_word_count
from adwhy.preprocessing.unknown_words import check_column_vocabulary, warn_of_unknown_texts
from adwhy.preprocessing.windows import split_windows
from adwhy.preprocessing.word_vectors import WordVectorTable, fit_word_vectors

_COMMON_WORD_COUNT, _MAX_LEXICON_TEXT_COUNT = 5000, 100_000
_SHARED_WORD_FEATURE = "shape shared"


class Preprocessor(FrozenModel):
    text_inputs: tuple[tuple[str, ...], ...]
    lexicon: Lexicon
    categorical_encoders: tuple[CategoricalEncoder, ...]
    numeric_encoders: tuple[NumericEncoder, ...]
    backbone: AdaptedSource | PretrainedSource | None = None
    layer_groups: LayerGroups | None = None
    state_size: int = 0
    is_fine_tuned: bool = False
    """Whether the networks hold the backbone's layers, so that its frozen states are not needed."""
    is_sequence: bool = False
    """Whether the cells of the one text input are a subject's texts, the latest first."""
    averages_pools: bool = False
    """Whether a pool's words count by the share of its texts that have them. In models of format 1 they count fully."""
    max_word_count: int | None = None
    """The number of leading words of each text that the backbone and the networks read."""
    vision_config: VisionConfig | None = None
    media_inputs: tuple[MediaInput, ...] = ()
    word_vectors: WordVectorTable | None = None

    @classmethod
    def fit(
        cls,
        inputs: pl.DataFrame,
        roles: ColumnRoles,
        backbone: str | None,
        backend: EncoderBackend,
        config: ModelConfig | None = None,
    ) -> "Preprocessor":
        """Fit to the inputs alone. No outcome is read, so one preprocessor serves every fold of a backtest."""
        categorical_encoders, numeric_encoders = fit_field_encoders(
            [inputs[column] for column in roles.field], is_impression_log=bool(config and config.architecture.mixer)
        )
        can_truncate = roles.label and not roles.rationale and config and config.uses_kernel_ridge
        max_word_count = compute_max_word_count(map(inputs.get_column, roles.text)) if can_truncate else None
        lexicon = _fit_lexicon(inputs, roles.text, max_word_count)
        if config and config.architecture.pooling == "paired":
            lexicon = lexicon.add_features([_SHARED_WORD_FEATURE])
        word_vectors = None
        if config and config.encoders.vectors:
            word_vectors, lexicon = fit_word_vectors(
                config.encoders.vectors,
                config.architecture.embedding_size,
                _sample_texts(inputs, roles.text),
                lexicon,
                backend,
            )
        preprocessor = cls(
            word_vectors=word_vectors,
            text_inputs=roles.text_inputs,
            lexicon=lexicon,
            categorical_encoders=categorical_encoders,
            numeric_encoders=numeric_encoders,
            is_sequence=bool(roles.sequences),
            averages_pools=bool(roles.pools) and not roles.sequences,
            max_word_count=max_word_count,
        )
        if roles.media:
            vision_config = VisionConfig.from_model_config(config or ModelConfig(), backend)
            word_encoder = ImageWordEncoder.from_model_config(config, backend) if roles.image and config else None
            reader = MediaReader(vision_config.replace(word_encoder=word_encoder), backend)
            media = [MediaInput.fit(inputs[column], reader, is_video=column in roles.video) for column in roles.media]
            preprocessor = preprocessor.replace(vision_config=reader.vision_config, media_inputs=tuple(media))
        if backbone is None or not roles.text:
            return preprocessor
        source = PretrainedSource.from_name(backbone, TEXT_ERROR_HINT)
        layer_groups = choose_layer_groups(source.name, config or ModelConfig(), roles)
        text_encoder = backend.load_text_encoder(source, layer_groups)
        state_size, is_fine_tuned = text_encoder.get_state_size(), bool(config and config.encoders.fine_tune)
        for column in roles.text:
            check_column_vocabulary(text_encoder, inputs[column])
        return preprocessor.replace(
            backbone=source, layer_groups=layer_groups, state_size=state_size, is_fine_tuned=is_fine_tuned
        )

    def extend_lexicon(self, inputs: pl.DataFrame) -> "Preprocessor":
        """Add the words of unlabeled rows, with a document frequency of zero."""
        lexicon = _fit_lexicon(inputs, [column for columns in self.text_inputs for column in columns])
        return self.replace(lexicon=self.lexicon.add_features(lexicon.document_frequencies))

    def select_text_inputs(self) -> "Preprocessor":
        """Return a preprocessor that reads the texts alone."""
        return self.replace(categorical_encoders=(), numeric_encoders=(), vision_config=None, media_inputs=())

    @property
    def shared_word_feature_id(self) -> int:
        """With paired pooling, the ID of the feature that marks a word as present in the other text too."""
        return list(self.lexicon.document_frequencies).index(_SHARED_WORD_FEATURE) + 1

    @property
    def common_word_ids(self) -> dict[str, int]:
        """The feature IDs of the most frequent words."""
        features = (feature.split(" ", 1) for feature in self.lexicon.document_frequencies)
        words = ((text, feature_id) for feature_id, (kind, text) in enumerate(features, 1) if kind == "word")
        return dict(islice(words, _COMMON_WORD_COUNT))

    @property
    def numeric_feature_count(self) -> int:
        return FEATURES_PER_NUMERIC_FIELD * len(self.numeric_encoders)

    @property
    def feature_group_sizes(self) -> tuple[int, ...]:
        """The size of each group of a frame's features."""
        return self.vision_config.all_group_sizes if self.vision_config else ()

    @property
    def input_columns(self) -> tuple[tuple[str, ...], ...]:
        """The columns of each input that attention weighs: the texts, the media, then the fields together."""
        categorical_columns = (column for field in self.categorical_encoders for column in field.columns)
        fields = tuple(dict.fromkeys([*categorical_columns, *(field.column for field in self.numeric_encoders)]))
        return (
            *self.text_inputs,
            *((media_input.column,) for media_input in self.media_inputs),
            *filter(None, [fields]),
        )

    def read_media(self, inputs: pl.DataFrame, backend: EncoderBackend) -> FrameFeaturesByColumn:
        if self.vision_config is None:
            return {}
        reader = MediaReader(self.vision_config, backend)
        return {
            media_input.column: reader.read_features(
                inputs[media_input.column].to_list(), is_video=media_input.is_video
            )
            for media_input in self.media_inputs
        }

    def encode(
        self,
        inputs: pl.DataFrame,
        backend: EncoderBackend,
        *,
        write_cache: bool = True,
        media: FrameFeaturesByColumn | None = None,
    ) -> EncodedRows:
        """`write_cache` caches the backbone states of new texts. `media` replaces the files that the rows name."""
        media = self.read_media(inputs, backend) if media is None else media
        index_by_text: dict[str, int] = {}

        def index_texts(column: str) -> list[int]:
            return [index_by_text.setdefault(text, len(index_by_text)) for text in inputs[column]]

        text_indices = tuple(np.array(list(map(index_texts, columns))).T for columns in self.text_inputs)
        texts = list(index_by_text)
        text_arrays = encode_in_chunks(partial(self._encode_texts, backend=backend, write_cache=write_cache), texts)
        lengths = np.array(text_arrays["lengths"])
        no_columns = np.zeros((len(inputs), 0), dtype=np.int64)
        category_ids = np.column_stack([no_columns, *(encoder.encode(inputs) for encoder in self.categorical_encoders)])
        numeric_features = np.column_stack([no_columns, *(encoder.encode(inputs) for encoder in self.numeric_encoders)])
        windows = (list(split_windows(split_words(text, self.max_word_count))) for text in texts)
        return EncodedRows(
            text_indices=text_indices,
            text_lengths=lengths,
            text_offsets=np.cumsum(lengths) - lengths,
            word_feature_ids=text_arrays["features"],
            word_states=text_arrays.get("states"),
            category_ids=category_ids,
            numeric_features=numeric_features.astype(np.float32),
            media=tuple(media_input.encode(media[media_input.column]) for media_input in self.media_inputs),
            windows=list(windows) if self.is_fine_tuned else (),
            texts=texts,
            averages_pools=self.averages_pools,
        )

    def _encode_texts(self, texts: Sequence[str], backend: EncoderBackend, *, write_cache: bool) -> NamedArrays:
        words_by_text = [split_words(text, self.max_word_count) for text in texts]
        arrays = {
            "lengths": np.array(list(map(len, words_by_text)), dtype=int),
            "features": self.lexicon.encode(words_by_text),
        }
        if self.backbone and write_cache:  # `write_cache` is off for the ablated variants that explanations score.
            warn_of_unknown_texts(backend.load_text_encoder(self.backbone, self.layer_groups), texts, words_by_text)
        if self.backbone and not self.is_fine_tuned:
            backbone = backend.load_text_encoder(self.backbone, self.layer_groups)
            arrays["states"] = backbone.compute_word_states(words_by_text, self.state_size, write_cache=write_cache)
        return arrays


def _fit_lexicon(inputs: pl.DataFrame, columns: Sequence[str], max_word_count: int | None = None) -> Lexicon:
    return Lexicon.fit(_sample_texts(inputs, columns, max_word_count))


def _sample_texts(
    inputs: pl.DataFrame, columns: Sequence[str], max_word_count: int | None = None
) -> Iterator[list[Word]]:
    texts = inputs.select(pl.concat_str(columns, separator="\n")).to_series() if columns else pl.Series()
    texts = texts.unique(maintain_order=True)
    sample = texts.gather_every(len(texts) // _MAX_LEXICON_TEXT_COUNT + 1)
    return (split_words(text, max_word_count and max_word_count * len(columns)) for text in sample)
