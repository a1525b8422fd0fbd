"""The generator and the catalog that a workbench rewrites and checks copy with."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from threading import Lock

from adwhy.tasks.check import Catalog
from adwhy.tasks.drafts.editor import DraftEditor
from adwhy.tasks.write.config import GeneratorOptions
from adwhy.tasks.write.generator_loading import load_generator
from adwhy.tasks.write.writer import Writer


class CopyTools:
    """The language model is loaded by the first rewrite."""

    def __init__(self, generation: GeneratorOptions | None = None, catalog: Catalog | None = None) -> None:
        self.generation, self.catalog = generation or GeneratorOptions(), catalog
        self._lock, self._build_writer_cached = Lock(), lru_cache(1)(self._build_writer)

    def _build_writer(self, editor: DraftEditor) -> Writer:
        generator = load_generator(self.generation, editor.model.backend)
        return Writer(editor.model, generator, editor.reference_ads, self.catalog)

    @contextmanager
    def acquire_writer(self, editor: DraftEditor) -> Iterator[Writer]:
        """The lock is not the editor's, so that word effects do not wait for a download."""
        with self._lock:
            yield self._build_writer_cached(editor)
