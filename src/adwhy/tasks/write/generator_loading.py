"""Choose and load the generator."""

from functools import lru_cache

from adwhy.core.model_config import DEFAULT_LANGUAGE_MODEL
from adwhy.models.backend import Backend
from adwhy.models.decoder import DECODER_ERROR_HINT
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.tasks.write.config import GeneratorOptions
from adwhy.tasks.write.generation import Generator
from adwhy.tasks.write.local_generator import LocalGenerator

_get_shared_local_generator = lru_cache(maxsize=1)(LocalGenerator)


def load_generator(options: GeneratorOptions, backend: Backend) -> Generator | None:
    """Return None for the language model `none`. Without the option `generator`, no text leaves this machine."""
    if options.language_model == "none":
        return None
    if options.generator is not None:
        from adwhy.tasks.write.server_generator import ServerGenerator

        return ServerGenerator(options.generator, options.language_model)
    source = PretrainedSource.from_name(options.language_model or DEFAULT_LANGUAGE_MODEL, DECODER_ERROR_HINT)
    return _get_shared_local_generator(source, backend)
