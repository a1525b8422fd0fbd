"""Fast-DetectGPT's conditional probability curvature, from a language model that needs no training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from adwhy.core import progress
from adwhy.core.messages import Message
from adwhy.nn.pretrained.loading import load_pretrained_network
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.stats.arrays import Floats

_MAX_TOKEN_COUNT = 512


def compute_curvatures(texts: Sequence[str], model_name: str) -> Floats:
    from transformers import AutoModelForCausalLM

    hint = Message("check.language_model_hint")
    source = PretrainedSource.from_name(model_name, hint)
    tokenizer = source.load_tokenizer(hint)
    model = load_pretrained_network(source, torch.device("cpu"), torch.float32, hint, model_class=AutoModelForCausalLM)
    max_token_count = min(_MAX_TOKEN_COUNT, getattr(model.config, "max_position_embeddings", _MAX_TOKEN_COUNT))
    curvatures = []
    with torch.inference_mode(), progress.track_progress(Message("check.scoring_passages"), len(texts)) as advance:
        for text in texts:
            token_ids = torch.tensor(tokenizer.encode(" ".join(text.split())).ids[:max_token_count])
            curvatures.append(compute_curvature(model(input_ids=token_ids[None]).logits[0, :-1], token_ids[1:]))
            advance(1)
    return np.array(curvatures)


def compute_curvature(logits: Tensor, token_ids: Tensor) -> float:
    """Return the z-score of the tokens' log-probability among tokens sampled from `logits`, position by position.

    `logits` has shape (token_count, vocabulary_size), and `token_ids` has shape (token_count,).
    """
    log_probabilities = logits.log_softmax(-1)
    weighted = log_probabilities.exp() * log_probabilities
    means = weighted.sum(-1)
    variances = (weighted * log_probabilities).sum(-1) - means**2
    observed = log_probabilities.gather(1, token_ids[:, None])[:, 0]
    return float((observed - means).sum() / variances.sum().clamp_min(1e-9).sqrt())
