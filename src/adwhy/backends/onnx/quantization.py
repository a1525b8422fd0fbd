"""Rewrite a transformer's linear layers as int8 products, which take half the time of float32 or less.

ONNX Runtime's own dynamic quantization has one scale for a whole batch, so a row's score would depend on the other
rows; its blockwise operator is slower than float32 on AVX2. Here each token has its own scale. A few channels of a
transformer are far larger than the rest and would take all 8 bits, so two exact changes of basis come first: a scale
for each channel (as in SmoothQuant), and a Hadamard rotation of each block of channels (as in QuaRot).
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from scipy.linalg import hadamard

from adwhy.backends.onnx.graphs import Arrays, Graph
from adwhy.stats.arrays import Floats

_MAX_WEIGHT = 63
"""One bit is reserved: without VNNI, the sum of two products would saturate, and scores would depend on the CPU."""
_BLOCK_SIZE = 32
_ROTATION = (hadamard(_BLOCK_SIZE) / _BLOCK_SIZE**0.5).astype(np.float32)
_MIN_QUANTIZED_SIZE = 128
"""A product with fewer input or output channels is no faster in int8."""
_MIN_HALF_PRECISION_ROW_COUNT = 10_000
_MAX_SERIALIZED_BYTES = 2**31 - 1
_CONTRIB_DOMAIN = "com.microsoft"
_EPSILON = np.float32(1e-12)


class _GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add_node(self, op_type: str, *inputs: str | NDArray[Any] | np.generic, output: str = "", **options: Any) -> str:
        """Return the output's name. An input is a name, or the value of a constant."""
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output = output or f"quantized_value_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, names, [output], **options))
        return output

    def _add_constant(self, value: NDArray[Any] | np.generic) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"quantized_constant_{len(self.constants)}"))
        return self.constants[-1].name


def quantize_graph(model: onnx.ModelProto, calibration_inputs: Arrays) -> onnx.ModelProto | None:
    """Return a quantized copy of `model`, or None if it has no large linear layer."""
    initializers = {tensor.name: tensor for tensor in model.graph.initializer}
    products_by_input = defaultdict(list)
    for node in model.graph.node:
        if node.op_type == "MatMul" and (weight := initializers.get(node.input[1])) and _is_quantizable(weight):
            products_by_input[node.input[0]].append(node)
    if not products_by_input or sum(len(tensor.raw_data) for tensor in initializers.values()) > _MAX_SERIALIZED_BYTES:
        return None
    samples = dict(_iterate_activations(model, list(products_by_input), calibration_inputs))
    builder = _GraphBuilder()
    for node in model.graph.node:
        if node.op_type == "MatMul" and node in (products := products_by_input.get(node.input[0], [])):
            if node == products[0]:  # The query, key and value share one quantized input.
                weights = {item.output[0]: numpy_helper.to_array(initializers[item.input[1]]) for item in products}
                _add_quantized_products(builder, node.input[0], weights, samples[node.input[0]])
        elif node.op_type == "Gather" and _is_vocabulary(table := initializers.get(node.input[0])):
            assert table is not None
            rows = builder.add_node("Gather", numpy_helper.to_array(table).astype(np.float16), node.input[1])
            builder.add_node("Cast", rows, output=node.output[0], to=onnx.TensorProto.FLOAT)
        else:
            builder.nodes.append(node)
    used_names = {name for node in builder.nodes for name in node.input}
    constants = [*builder.constants, *(tensor for name, tensor in initializers.items() if name in used_names)]
    return helper.make_model(
        helper.make_graph(builder.nodes, model.graph.name, model.graph.input, model.graph.output, constants),
        opset_imports=[*model.opset_import, helper.make_opsetid(_CONTRIB_DOMAIN, 1)],
        ir_version=model.ir_version,
    )


def _is_quantizable(weight: onnx.TensorProto) -> bool:
    return len(weight.dims) == 2 and min(weight.dims) >= _MIN_QUANTIZED_SIZE and weight.dims[0] % _BLOCK_SIZE == 0


def _is_vocabulary(table: onnx.TensorProto | None) -> bool:
    return table is not None and len(table.dims) == 2 and table.dims[0] >= _MIN_HALF_PRECISION_ROW_COUNT


def _iterate_activations(model: onnx.ModelProto, names: list[str], inputs: Arrays) -> Iterator[tuple[str, Floats]]:
    """Yield each of the intermediate values `names`, shape (token_count, channel_count)."""
    output_count = len(model.graph.output)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    serialized_model = model.SerializeToString()
    del model.graph.output[output_count:]
    for name, values in zip(names, Graph(serialized_model).compute_outputs(inputs)[output_count:], strict=True):
        yield name, values.reshape(-1, values.shape[-1])


def _compute_channel_scales(sample: Floats, weight: Floats) -> Floats:
    """Return the divisor of each input channel that splits its magnitude evenly between the inputs and `weight`."""
    normalized = sample / (np.abs(sample).max(axis=1, keepdims=True) + _EPSILON)
    input_power, weight_power = np.square(normalized).mean(axis=0), np.square(weight).mean(axis=1)
    # The floors keep a channel that is inactive in `sample` from being amplified without bound.
    input_power, weight_power = (power + np.median(power) / 10 + _EPSILON for power in (input_power, weight_power))
    return np.asarray((input_power / weight_power) ** 0.25, dtype=np.float32)


def _add_quantized_products(
    builder: _GraphBuilder, input_name: str, weight_by_output: dict[str, Floats], sample: Floats
) -> None:
    """Add nodes that compute `input @ weight` for each weight, shape (input_size, output_size)."""
    add_node, stacked_weight = builder.add_node, np.hstack(list(weight_by_output.values()))
    input_size, output_size = stacked_weight.shape
    channel_scales, inputs = np.ones(input_size, dtype=np.float32), input_name
    if output_size >= input_size:  # The wide input of a feed-forward layer's second product gains nothing from scaling.
        channel_scales = _compute_channel_scales(sample, stacked_weight)
        inputs = add_node("Mul", inputs, 1 / channel_scales)
    blocks = add_node("MatMul", add_node("Reshape", inputs, np.array([-1, _BLOCK_SIZE])), _ROTATION)
    rotated = add_node("Reshape", blocks, add_node("Shape", inputs))
    token_scales = add_node("Add", add_node("ReduceMax", add_node("Abs", rotated), np.array([-1])), _EPSILON)
    step, zero_point = np.float32(1 / 127), np.uint8(128)
    quantized = add_node("QuantizeLinear", add_node("Div", rotated, token_scales), step, zero_point)
    for output_name, weight in weight_by_output.items():
        weight_blocks = (weight * channel_scales[:, None]).reshape(-1, _BLOCK_SIZE, weight.shape[1])
        rotated_weight = (_ROTATION.T @ weight_blocks).reshape(weight.shape)
        weight_steps = np.abs(rotated_weight).max(axis=0) / _MAX_WEIGHT + _EPSILON
        quantized_weight = np.round(rotated_weight / weight_steps).astype(np.int8)
        product = add_node(
            "MatMulIntegerToFloat", quantized, quantized_weight, step, weight_steps, zero_point, domain=_CONTRIB_DOMAIN
        )
        add_node("Mul", product, token_scales, output=output_name)
