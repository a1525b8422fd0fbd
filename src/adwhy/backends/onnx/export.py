"""Export a torch module as an ONNX graph, and verify that the graph computes what the module does."""

import os
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from adwhy.backends.onnx.graphs import GRAPH_FILENAME, Arrays, ExportError, Graph, optimize_graph
from adwhy.backends.onnx.quantization import quantize_graph
from adwhy.preprocessing.backbone_errors import summarize_error

_OPSET_VERSION = 20
_MAX_FLOAT_ERROR, _MAX_QUANTIZED_ERROR = 1e-4, 0.1
"""The root mean square error of an output, relative to the output's."""


def export_module(
    module: nn.Module, examples: Sequence[Arrays], directory: Path, calibration_inputs: Arrays | None = None
) -> None:
    """Write the graph of `module`, with int8 weights if there are `calibration_inputs` and it stays accurate.

    The first of `examples` is traced and the others are verified. Only axes whose sizes differ among them can vary.
    """
    with torch.no_grad():
        expected_outputs = [_compute_module_outputs(module, inputs) for inputs in examples[1:]]

    def is_accurate(graph: Graph, max_error: float) -> bool:
        return all(
            actual.shape == expected.shape
            and np.linalg.norm(actual - expected) <= max_error * max(float(np.linalg.norm(expected)), 1.0)
            for inputs, outputs in zip(examples[1:], expected_outputs, strict=True)
            for actual, expected in zip(graph.compute_outputs(inputs), outputs, strict=True)
        )

    try:
        model = _trace_module(module, examples, directory)
        quantized_model = quantize_graph(model, calibration_inputs) if calibration_inputs else None
        if quantized_model and is_accurate(_save_graph(quantized_model, directory), _MAX_QUANTIZED_ERROR):
            return
        if is_accurate(_save_graph(model, directory), _MAX_FLOAT_ERROR):
            return
    except (OSError, MemoryError):
        raise
    except Exception as error:  # The tracer, the exporter and the runtime each raise their own exception types.
        raise ExportError(summarize_error(error)) from error
    raise ExportError("The graph's outputs differ from the module's.")


def _compute_module_outputs(module: nn.Module, inputs: Arrays) -> Arrays:
    outputs = module(*map(torch.from_numpy, inputs))
    return [tensor.numpy() for tensor in (outputs if isinstance(outputs, tuple) else [outputs])]


def _trace_module(module: nn.Module, examples: Sequence[Arrays], directory: Path) -> onnx.ModelProto:
    """Use the tracing exporter, which needs neither onnxscript nor the seconds that `torch.export` takes to start."""
    dynamic_axes = {
        f"input_{index}": {
            axis: f"size_{index}_{axis}"
            for axis in range(arrays[0].ndim)
            if len({array.shape[axis] for array in arrays}) > 1
        }
        for index, arrays in enumerate(zip(*examples, strict=True))
    }
    with tempfile.TemporaryDirectory(dir=directory) as trace_directory:
        path = Path(trace_directory, GRAPH_FILENAME)
        with torch.no_grad(), warnings.catch_warnings(action="ignore"), _discard_native_output():
            torch.onnx.export(
                module,
                tuple(map(torch.from_numpy, examples[0])),
                str(path),
                input_names=list(dynamic_axes),
                dynamic_axes=dynamic_axes,
                opset_version=_OPSET_VERSION,
                dynamo=False,
            )
        return onnx.load(path)


@contextmanager
def _discard_native_output() -> Iterator[None]:
    """A failing exporter prints its whole trace from C++ to standard output, which may be a command's JSON."""
    saved_descriptor = os.dup(1)
    try:
        with Path(os.devnull).open("wb") as null_file:
            os.dup2(null_file.fileno(), 1)
        yield
    finally:
        os.dup2(saved_descriptor, 1)
        os.close(saved_descriptor)


def _save_graph(model: onnx.ModelProto, directory: Path) -> Graph:
    with tempfile.TemporaryDirectory(dir=directory) as temporary_directory:
        onnx.save(model, path := Path(temporary_directory, GRAPH_FILENAME), save_as_external_data=True)
        optimize_graph(path, directory)
    return Graph(directory / GRAPH_FILENAME)
