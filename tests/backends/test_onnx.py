"""Exporting, quantizing and caching ONNX graphs."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from reviews import make_reviews
from torch import nn

import adwhy
from adwhy.backends.onnx.export import export_module
from adwhy.backends.onnx.graphs import GRAPH_FILENAME, ExportError, Graph, load_cached_graph
from adwhy.backends.onnx.networks import OnnxNetworks
from adwhy.core.cache import clear_cache, get_graph_directory
from adwhy.models.backend import load_backend
from adwhy.nn.pretrained.image_backbone import VisionBackbone
from adwhy.nn.pretrained.image_statistics import _resize_by_averaging
from adwhy.preprocessing.encoders import TEXT_ERROR_HINT
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.tokenization import split_words

SIZE = 128


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ADWHY_CACHE", str(tmp_path / "cache"))


def make_tokens(row_count, token_count):
    """Two channels are a hundred times the others, as in a trained transformer."""
    tokens = np.random.default_rng(token_count).normal(size=(row_count, token_count, SIZE)).astype(np.float32)
    tokens[..., [3, 77]] *= 100
    return tokens


EXAMPLES = [[make_tokens(2, 3)], [make_tokens(1, 5)]]


@pytest.fixture(scope="module")
def quantized_layer(tmp_path_factory):
    torch.manual_seed(0)
    layer, directory = nn.Linear(SIZE, 2 * SIZE, bias=False).requires_grad_(False), tmp_path_factory.mktemp("graph")
    layer.weight[:, [3, 77]] /= 100
    export_module(layer, EXAMPLES, directory, [make_tokens(1, 50)])
    return layer, directory / GRAPH_FILENAME


def test_quantized_layer_approximates_float_at_every_token_scale(quantized_layer):
    layer, path = quantized_layer
    tokens = make_tokens(4, 5) * np.float32([0, 0.01, 1, 100, 1e4])[:, None]
    (actual,), expected = Graph(path).compute_outputs([tokens]), layer(torch.from_numpy(tokens)).numpy()
    errors, norms = (np.linalg.norm(values, axis=2) for values in (actual - expected, expected))
    assert (errors <= 0.03 * norms).all()
    assert errors.sum() > 1e-3 * norms.sum()


def test_quantized_output_is_independent_of_batch(quantized_layer):
    graph, tokens = Graph(quantized_layer[1]), make_tokens(3, 4) * np.float32([1, 1000, 0.001])[:, None, None]
    assert np.array_equal(graph.compute_outputs([tokens])[0][:1], graph.compute_outputs([tokens[:1]])[0])


def test_quantized_products_cannot_saturate_without_vnni(quantized_layer):
    constants = map(onnx.numpy_helper.to_array, onnx.load(quantized_layer[1]).graph.initializer)
    (weight,) = (constant for constant in constants if constant.dtype == np.int8)
    assert 2 * 255 * int(np.abs(weight).max()) <= np.iinfo(np.int16).max


def test_graph_stays_float_if_quantization_is_inaccurate(tmp_path):
    layer = nn.Linear(SIZE, SIZE, bias=False).requires_grad_(False)
    layer.weight[:, [3, 77]] = 0
    examples = [[tokens * np.where(np.arange(SIZE) == 3, 1e4, 1).astype(np.float32)] for (tokens,) in EXAMPLES]
    export_module(layer, examples, tmp_path, [make_tokens(1, 50)])
    (actual,) = Graph(tmp_path / GRAPH_FILENAME).compute_outputs(examples[1])
    assert actual == pytest.approx(layer(torch.from_numpy(examples[1][0])).numpy(), abs=1e-4)


class FunctionModule(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


@pytest.mark.parametrize("function", [lambda tokens: tokens * len(tokens), lambda tokens: tokens.lgamma()])
def test_wrong_trace_or_unsupported_operator_is_rejected_silently(function, tmp_path, capfd):
    with pytest.raises(ExportError):
        export_module(FunctionModule(function), EXAMPLES, tmp_path)
    assert not capfd.readouterr().out


class CountingExporter:
    call_count = 0

    def __call__(self, directory):
        self.call_count += 1
        export_module(nn.ReLU(), EXAMPLES, directory)


def test_concurrent_loads_export_once():
    exporter = CountingExporter()
    with ThreadPoolExecutor(4) as executor:
        graphs = list(executor.map(load_cached_graph, ["key"] * 4, [exporter] * 4))
    assert all(graphs)
    assert exporter.call_count == 1


def test_damaged_or_cleared_graph_is_exported_again():
    exporter = CountingExporter()
    load_cached_graph("key", exporter)
    next(get_graph_directory().rglob(GRAPH_FILENAME)).write_bytes(b"truncated")
    assert load_cached_graph("key", exporter)
    clear_cache()
    assert load_cached_graph("key", exporter)
    assert exporter.call_count == 3


def test_failed_export_is_not_retried():
    def raise_export_error(directory):
        raise ExportError("unsupported")

    assert load_cached_graph("key", raise_export_error) is None
    assert load_cached_graph("key", None) is None


def test_least_recently_used_graph_is_evicted(monkeypatch):
    monkeypatch.setattr("adwhy.backends.onnx.graphs._MAX_GRAPH_COUNT", 2)
    exporter = CountingExporter()
    for key in "ab":
        load_cached_graph(key, exporter)
    for directory in get_graph_directory().iterdir():
        os.utime(directory, (0, 0))
    for key in "aca":
        load_cached_graph(key, exporter)
    assert (exporter.call_count, len(list(get_graph_directory().rglob(GRAPH_FILENAME)))) == (3, 2)


def test_texts_are_encoded_if_graphs_cannot_be_stored(tiny_text_backbone):
    get_graph_directory().touch()
    source, layer_groups = PretrainedSource.from_name(str(tiny_text_backbone), TEXT_ERROR_HINT), ((0, 2),)
    encoder = load_backend("cpu").load_text_encoder(source, layer_groups)
    assert encoder.compute_word_states([split_words("new boots")], 16, write_cache=False).std() == pytest.approx(
        1, 0.01
    )


def test_exported_networks_explain_as_the_modules_do(fit_reviews, tiny_text_backbone, tmp_path, monkeypatch):
    reviews = make_reviews(40)
    model = fit_reviews(reviews, encoder=tiny_text_backbone, epochs=2, terms=False)
    model.save(tmp_path / "model")
    monkeypatch.setattr("adwhy.backends.onnx.backend.is_torch_imported", lambda: False)
    loaded_model = adwhy.load(tmp_path / "model", device="cpu")
    assert isinstance(loaded_model.fitted_model.ensemble.network_scorer.networks, OnnxNetworks)
    for method in ("removal", "integrated-gradients"):
        actual, expected = (
            [
                (part.effect, part.attention)
                for row in source.explain(reviews[:3], method=method).rows
                for part in row.parts
            ]
            for source in (loaded_model, model)
        )
        assert np.array(actual) == pytest.approx(np.array(expected), abs=1e-5)


def test_exported_image_features_equal_the_modules(tiny_vision_backbone, monkeypatch):
    monkeypatch.setattr("adwhy.backends.onnx.backend.is_torch_imported", lambda: False)
    source, rng = PretrainedSource.from_name(str(tiny_vision_backbone), TEXT_ERROR_HINT), np.random.default_rng(0)
    images = [Image.fromarray(rng.integers(256, size=(*shape, 3), dtype=np.uint8)) for shape in [(30, 224), (224, 99)]]
    expected = VisionBackbone(source, torch.device("cpu"), torch.float32).encode_images([*images, images[0]])
    monkeypatch.setattr(VisionBackbone, "encode_images", None)
    actual = load_backend("cpu").load_image_encoder(source).encode_images([*images, images[0]])
    assert actual == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("shape", [(224, 224), (1, 224), (100, 47)])
def test_thumbnail_equals_adaptive_average_pooling(shape):
    image = torch.rand(3, *shape, generator=torch.Generator().manual_seed(0))
    assert torch.allclose(_resize_by_averaging(image, 48), nn.functional.adaptive_avg_pool2d(image, 48), atol=1e-6)
