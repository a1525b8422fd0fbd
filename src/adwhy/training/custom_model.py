"""Attention perturbation training for a user's own PyTorch model."""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.core.model_config import PerturbName
from adwhy.nn.heads import compute_categorical_divergence
from adwhy.nn.perturbation_sites import AttentionScoreSite
from adwhy.nn.replay import visit_site
from adwhy.training.perturbation import PERTURBATION_METHODS, Perturbation


def _to_class_logits(logits: Tensor) -> Tensor:
    """Return shape (row_count, class_count). A single logit is binary, against a class whose logit is zero."""
    logits = logits.reshape(len(logits), -1)
    return pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


def _compute_label_divergence(clean_logits: Tensor, perturbed_logits: Tensor) -> Tensor:
    """Return the mean Kullback-Leibler divergence of two batches of logits."""
    divergence = compute_categorical_divergence(_to_class_logits(clean_logits), _to_class_logits(perturbed_logits))
    return divergence / len(clean_logits)


def perturbed_loss(
    scores: Tensor,
    mask: Tensor,
    predict: Callable[[Tensor], Tensor],
    labels: Tensor | None,
    *,
    perturb: PerturbName = "attention-at",
    epsilon: float | None = None,
    loss: Callable[[Tensor, Tensor], Tensor] = cross_entropy,
    divergence: Callable[[Tensor, Tensor], Tensor] = _compute_label_divergence,
) -> Tensor:
    """Compute a training loss for your own model: the clean loss plus the loss with perturbed attention.

    The encoder that produces `scores` runs once. `predict` is called two or three times, with the same dropout masks.

    Parameters
    ----------
    scores : Tensor of shape (row_count, token_count)
        Attention scores before the softmax.
    mask : Tensor of shape (row_count, token_count)
        True at tokens and false at padding.
    predict : callable
        The rest of the model. It takes a tensor like `scores` and returns the output that `loss` takes.
    labels : Tensor or None
        The targets that `loss` takes. None marks unlabeled rows, which need `attention-vat` or `attention-ivat`.
    perturb : str, default "attention-at"
        The method: `attention-rp` (random), `attention-at` (adversarial), `attention-vat` (virtual adversarial), or
        the interpretable variants `attention-iat` and `attention-ivat`.
    epsilon : float, optional
        The L2 norm of each row's perturbation. The default is 10 for the virtual methods and 3 for the others.
    loss : callable, default cross_entropy
        The supervised loss, called as `loss(output, labels)`.
    divergence : callable, optional
        For the virtual methods, called as `divergence(clean_output, perturbed_output)`. The default is the mean
        Kullback-Leibler divergence of logits. For a regression, pass `mse_loss`.

    Returns
    -------
    Tensor
        The scalar loss to backpropagate. Without `labels`, it is the divergence alone.

    Raises
    ------
    InputError
        If `perturb` is not an attention method, if it needs `labels` and has none, or if `scores` and `mask` are not
        matrices of one shape.

    Examples
    --------
    >>> states, labels = torch.randn(4, 6, 8), torch.tensor([0, 1, 1, 0])
    >>> attend, classify = torch.nn.Linear(8, 1), torch.nn.Linear(8, 2)
    >>> mask = torch.ones(4, 6, dtype=torch.bool)
    >>> def predict(scores):
    ...     weights = scores.masked_fill(~mask, -1e9).softmax(dim=1)
    ...     return classify((weights[:, None] @ states)[:, 0])
    >>> adwhy.perturbed_loss(attend(states)[..., 0], mask, predict, labels, epsilon=3).backward()
    """
    names = [name for name, method in PERTURBATION_METHODS.items() if method.site_type is AttentionScoreSite]
    if perturb not in names:
        raise InputError(Message("training.not_attention_method", method=perturb, choices=names))
    if scores.ndim != 2 or mask.shape != scores.shape:
        scores_shape, mask_shape = str(tuple(scores.shape)), str(tuple(mask.shape))
        raise InputError(Message("training.shape_mismatch", scores_shape=scores_shape, mask_shape=mask_shape))
    site = AttentionScoreSite(scores, mask.bool())
    epsilon = PERTURBATION_METHODS[perturb].default_epsilon if epsilon is None else epsilon
    return Perturbation(perturb, epsilon).compute_loss(
        lambda: {"output": predict(visit_site(site))},
        None if labels is None else lambda outputs: loss(outputs["output"], labels),
        lambda clean, perturbed: divergence(clean["output"], perturbed["output"]),
    )
