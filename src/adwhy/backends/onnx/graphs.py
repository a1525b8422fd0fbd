"""Run ONNX graphs, which are exported once into the cache. A model directory never holds or supplies a graph."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from adwhy.core.cache import get_graph_directory, hash_text
from adwhy.core.files import create_staging_directory
from adwhy.core.threads import get_thread_count

GRAPH_FILENAME = "graph.onnx"
_FAILURE_FILENAME = "export-failure.txt"
_GRAPH_VERSION = 2
"""Increment this when an exported module or the quantization changes."""
_MAX_GRAPH_COUNT = 40
_FATAL_SEVERITY = 4
_PROVIDERS = ["CPUExecutionProvider"]

Arrays = Sequence[NDArray[Any]]


class ExportError(Exception):
    """The module has no ONNX graph that computes the same outputs."""


class Graph:
    """Thread-safe, and releases the GIL while it runs. Its inputs are named by their indices."""

    def __init__(self, model: Path | bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = get_thread_count(), _FATAL_SEVERITY
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # See `optimize_graph`.
        # Spinning workers take the cores from concurrent runs, which halves the throughput.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False  # A pattern is recorded for each input shape, and few shapes repeat.
        self._session = onnxruntime.InferenceSession(model, options, providers=_PROVIDERS)
        self._input_names = [graph_input.name for graph_input in self._session.get_inputs()]

    def list_input_shapes(self) -> list[list[int | str]]:
        """An axis whose size can vary has a name instead."""
        return [graph_input.shape for graph_input in self._session.get_inputs()]

    def compute_outputs(self, inputs: Arrays) -> list[NDArray[Any]]:
        """`inputs` may include arrays that the graph does not use."""
        return list(self._session.run(None, {name: inputs[int(name.split("_")[1])] for name in self._input_names}))


def optimize_graph(input_path: Path, directory: Path) -> None:
    """Write the graph with its operators fused, which would take most of the time of each load.

    The weights go to a second file, which the runtime memory-maps, so that unused embeddings are never read.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_SEVERITY
    # The highest level adds layouts that depend on the CPU, and several machines may share a cache.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(directory / GRAPH_FILENAME)
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights.bin")
    onnxruntime.InferenceSession(input_path, options, providers=_PROVIDERS)


def load_cached_graph(key: str, export_graph: Callable[[Path], None]) -> Graph | None:
    """Return the graph `key`, or None if it cannot be exported or stored, in which case the caller uses torch.

    On a cache miss, `export_graph` writes `GRAPH_FILENAME` to a directory, or raises `ExportError`.
    """
    versions = [version(name) for name in ("adwhy", "torch", "transformers")]
    directory = get_graph_directory() / hash_text(f"{key} {versions} {onnxruntime.__version__} {_GRAPH_VERSION}")
    if graph := _open_graph(directory):
        return graph
    from filelock import FileLock

    try:
        directory.parent.mkdir(exist_ok=True)
        with FileLock(directory.parent / "export.lock"):
            if (graph := _open_graph(directory)) or (directory / _FAILURE_FILENAME).exists():
                return graph
            _write_graph_directory(directory, export_graph)
            _evict_graphs(directory.parent)
    except OSError:
        return None
    return _open_graph(directory)


def _open_graph(directory: Path) -> Graph | None:
    with suppress(OSError):
        os.utime(directory)
    try:
        return Graph(directory / GRAPH_FILENAME)
    except Exception:  # noqa: BLE001  # The errors for a missing or damaged file share no other base class.
        return None


def _write_graph_directory(directory: Path, export_graph: Callable[[Path], None]) -> None:
    with create_staging_directory(directory.parent) as staging_directory:
        (new_directory := staging_directory / "new").mkdir()
        try:
            export_graph(new_directory)
        except ExportError as error:  # Recorded, so that each later command does not try again.
            (new_directory / GRAPH_FILENAME).unlink(missing_ok=True)
            (new_directory / _FAILURE_FILENAME).write_text(str(error), encoding="utf-8")
        shutil.rmtree(directory, ignore_errors=True)
        new_directory.rename(directory)


def _evict_graphs(parent_directory: Path) -> None:
    """Delete the least recently used graphs, since each fit and each upgrade of a library leaves some unused."""
    directories = sorted(filter(Path.is_dir, parent_directory.iterdir()), key=lambda path: path.stat().st_mtime_ns)
    for directory in directories[:-_MAX_GRAPH_COUNT]:
        shutil.rmtree(directory, ignore_errors=True)
