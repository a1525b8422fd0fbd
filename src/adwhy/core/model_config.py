"""The hyperparameters of a model: its encoders, architecture, training and outcomes."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from adwhy.core.config import Config, Option
from adwhy.core.option_types import Seed, parse_numbers

DEFAULT_BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENGLISH_BACKBONE, LARGE_MULTILINGUAL_BACKBONE = "FacebookAI/roberta-large", "FacebookAI/xlm-roberta-base"
ENGLISH_SENTENCE_BACKBONE = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL_SENTENCE_BACKBONE = "intfloat/multilingual-e5-base"
DEFAULT_VISION_BACKBONE, PUBLISHED_VISION_BACKBONE = "facebook/dinov2-small", "microsoft/resnet-50"
DEFAULT_LANGUAGE_MODEL = "ibm-granite/granite-4.0-350m"
AUTO_ENCODER_NAME = "auto"
SCRATCH_ENCODER_NAMES = ("bilstm", "gru")
"""Text encoders without a backbone."""
DEFAULT_RECURRENT_SIZE = 64

QualityName = Literal["fast", "balanced", "best"]
WiringName = Literal["default", "ikeda2020", "ikeda2020-joint", "ikeda2020-bare"]
PoolingName = Literal["conditional", "paired", "plain", "mean", "max"]
PerturbName = Literal[
    "none",
    "attention-rp",
    "attention-at",
    "attention-iat",
    "attention-vat",
    "attention-ivat",
    "attention-aligned",
    "word-at",
    "word-iat",
    "word-vat",
    "word-ivat",
]
MixerName = Literal["linear", "mlp", "wide-deep", "deepfm", "dcn", "xdeepfm", "autoint"]
HierarchyName = Literal["single", "simple", "stack", "stack-concat"]
LossName = Literal["likelihood", "log-counts", "log-rates"]
ModelName = Annotated[str, Field(min_length=1), BeforeValidator(os.fspath)]
"""A hub name, or the path of a directory."""

_define_option = partial(Option, panel="Model")


def _parse_levels(levels: Any) -> Any:
    return tuple(str(level).strip() for level in (levels.split(",") if isinstance(levels, str) else levels))


class EncoderConfig(Config):
    quality: Annotated[
        QualityName, _define_option("fast reads text with a small backbone, and best with a large, slow one.")
    ] = "balanced"
    encoder: Annotated[
        ModelName,
        _define_option("A backbone's hub name or directory, or bilstm or gru, which need no download.", "NAME"),
    ] = AUTO_ENCODER_NAME
    vectors: Annotated[
        ModelName | None,
        _define_option("Word vectors for bilstm or gru: a word2vec file, a model2vec model or a backbone.", "NAME"),
    ] = None
    media_encoder: Annotated[ModelName, _define_option("A vision backbone's hub name or directory.", "NAME")] = (
        DEFAULT_VISION_BACKBONE
    )
    frames: Annotated[int, Field(ge=1, le=120), _define_option("The number of frames read of each video.", "N")] = 15
    ocr: Annotated[
        bool | None, _define_option("Read the words inside images. By default, if the ocr extra is installed.")
    ] = None
    fine_tune: Annotated[bool, _define_option("Train the backbone's layers too.")] = False


class AdaptationConfig(Config):
    """It is no part of a saved model, whose backbone holds the result."""

    adapt: Annotated[bool, _define_option("First adapt the backbone to the table's own text, without outcomes.")] = (
        False
    )
    masking: Annotated[
        Literal["pmi", "random"], _define_option("What adaptation masks: whole collocations, or single words.")
    ] = "pmi"
    supersenses: Annotated[bool, _define_option("Adaptation also predicts WordNet's supersenses, in English.")] = True
    wordnet: Annotated[
        Path | None, _define_option("WordNet's directory, with data.noun, if it is not found by itself.", "DIR")
    ] = None
    adapt_steps: Annotated[int, Field(ge=2), _define_option("The most batches of 16 texts to adapt on.", "N")] = 300


class ArchitectureConfig(Config):
    wiring: Annotated[WiringName, _define_option("ikeda2020 is the published video model, for comparison.")] = "default"
    pooling: Annotated[
        PoolingName,
        _define_option("Attention conditioned on the fields, also on the last text (paired), plain, or no attention."),
    ] = "conditional"
    mixer: Annotated[
        MixerName | None,
        _define_option("The feature-interaction model for the fields. A long log gets one by default."),
    ] = None
    crosses: Annotated[
        int, Field(ge=0, le=100), _define_option("Add up to this many feature crosses, found by GLIDER.", "N")
    ] = 0
    crosses_from: Annotated[MixerName | None, _define_option("The model to find crosses in, if not the same one.")] = (
        None
    )
    terms: Annotated[bool, _define_option("Fit sparse term effects and kernel regressions beside the networks.")] = True
    networks: Annotated[
        bool, _define_option("Train attention networks even where the regressions suffice, as for most rates.")
    ] = False
    hierarchy: Annotated[
        HierarchyName | None, _define_option("A published BiLSTM for labels with a parent, for comparison.")
    ] = None
    word_skip: Annotated[
        bool | None, _define_option("A hierarchy's heads also read the word vectors. On by default, unlike the paper.")
    ] = None
    embedding_size: Annotated[
        int, Field(ge=2, le=1024), _define_option("The size of a word's vector in bilstm or gru.", "N")
    ] = DEFAULT_RECURRENT_SIZE
    hidden_size: Annotated[
        int, Field(ge=1, le=1024), _define_option("The size of each direction's state in bilstm or gru.", "N")
    ] = DEFAULT_RECURRENT_SIZE

    @property
    def uses_attention(self) -> bool:
        """Whether words are pooled by attention."""
        return self.pooling not in ("mean", "max") and self.wiring == "default"


class TrainingConfig(Config):
    perturb: Annotated[
        PerturbName,
        _define_option("Also train with the attention or the word vectors perturbed, or align attention with effects."),
    ] = "none"
    epsilon: Annotated[
        tuple[Annotated[float, Field(gt=0, le=1000)], ...],
        BeforeValidator(parse_numbers),
        _define_option(
            "The perturbation's norm or the alignment's weight, or several to choose from on validation rows: 1,3,10.",
            "N",
            cli_type=str,
            python_type="float or list of float",
        ),
    ] = ()
    loss: Annotated[LossName, _define_option("log-counts and log-rates are published losses, for comparison.")] = (
        "likelihood"
    )
    epochs: Annotated[
        int, Field(ge=1), _define_option("The maximum number of epochs. Early stopping may end training sooner.", "N")
    ] = 30
    seed: Annotated[Seed, _define_option("The same seed gives the same model.", "N")] = 0

    @property
    def is_aligned(self) -> bool:
        """Whether attention is trained to agree with the effect of removing each word."""
        return self.perturb == "attention-aligned"


class OutcomeConfig(Config):
    outcome: Annotated[str | None, _define_option("Train one of ctr, cvr, hook_rate and hold_rate alone.", "NAME")] = (
        None
    )
    ordinal: Annotated[bool, _define_option("The labels are ordered levels.")] = False
    order: Annotated[
        tuple[str, ...],
        BeforeValidator(_parse_levels),
        _define_option("The levels, lowest first, where their order is not evident.", "A,B,C", cli_type=str),
    ] = ()
    randomised: Annotated[bool, _define_option("Ads were shown at random, so effects are causal.")] = False


class ModelConfig(Config):
    encoders: EncoderConfig = EncoderConfig()
    architecture: ArchitectureConfig = ArchitectureConfig()
    training: TrainingConfig = TrainingConfig()
    outcomes: OutcomeConfig = OutcomeConfig()

    @property
    def uses_kernel_ridge(self) -> bool:
        """Whether a label's networks are stacked with a kernel ridge classifier. Published and aligned ones are not."""
        architecture = self.architecture
        is_default = architecture.terms and architecture.wiring == "default" and not architecture.mixer
        return is_default and self.encoders.encoder not in SCRATCH_ENCODER_NAMES and not self.training.is_aligned

    @property
    def requests_networks(self) -> bool:
        """Whether an option has no effect without networks."""
        encoders, training = self.encoders, self.training
        return (
            self.architecture.model_dump() != ArchitectureConfig().model_dump()
            or encoders.fine_tune
            or encoders.encoder in SCRATCH_ENCODER_NAMES
            or (training.perturb, training.loss) != ("none", "likelihood")
        )

    @classmethod
    def add_presets(cls, options: dict[str, Any]) -> dict[str, Any]:
        """A published architecture defaults to its paper's other hyperparameters."""
        presets: dict[str, Any] = (
            {"encoder": "bilstm", "pooling": "max", "word_skip": True} if options.get("hierarchy") else {}
        )
        if options.get("vectors"):
            presets |= {"encoder": "bilstm"}
        if options.get("wiring", "default") != "default":
            presets |= {"media_encoder": PUBLISHED_VISION_BACKBONE, "loss": "log-rates", "epochs": 200}
        return presets | options
