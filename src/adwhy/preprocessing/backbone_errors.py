"""Turn a failure to download or load a backbone into an `InputError` that states the cause."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from adwhy.core.errors import InputError
from adwhy.core.messages import Message
from adwhy.stats.arrays import Floats


@contextmanager
def translate_backbone_errors(name: str, error_hint: Message) -> Iterator[None]:
    """`error_hint` ends the message of a failure that has no more specific one."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The hub, its HTTP client and transformers each raise their own exception types.
        raise InputError(_describe_failure(name, error, error_hint)) from error


def check_finite_features(backbone_name: str, features: Floats) -> None:
    if not np.isfinite(features).all():
        raise InputError(Message("preprocessing.nonfinite_features", backbone=backbone_name))


def summarize_error(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _describe_failure(name: str, error: Exception, error_hint: Message) -> Message:
    from huggingface_hub import errors

    for cause in _iterate_causes(error):
        if isinstance(cause, errors.GatedRepoError):
            return Message("preprocessing.backbone_gated", name=name)
        if isinstance(cause, errors.RepositoryNotFoundError):
            return Message("preprocessing.backbone_not_found", name=name)
        if isinstance(cause, errors.RevisionNotFoundError):
            return Message("preprocessing.backbone_commit_not_found", name=name)
        if isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code in (401, 403):
            return Message("preprocessing.backbone_access_denied", name=name, status_code=cause.response.status_code)
        if isinstance(cause, ImportError):
            return Message("preprocessing.backbone_package_missing", name=name, cause=summarize_error(cause))
    return Message("preprocessing.backbone_load_failed", name=name, cause=summarize_error(error), hint=error_hint)


def _iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    """transformers and the hub client wrap the original exception in generic ones."""
    while error is not None:
        yield error
        error = error.__cause__
