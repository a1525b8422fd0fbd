"""The speed of scoring new texts: `predict`, the text encoder beside sentence-transformers, and its int8 error."""

import secrets
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from common import create_cache_directory, print_table, run_command, run_parts, run_script, time_call

import adwhy
from adwhy.core.model_config import DEFAULT_BACKBONE
from adwhy.models.backend import load_backend
from adwhy.models.serialization import load_model
from adwhy.preprocessing.encoders import TEXT_ERROR_HINT
from adwhy.preprocessing.pretrained import PretrainedSource
from adwhy.preprocessing.tokenization import split_words

_REPEAT_COUNT = 3


def _sample_headlines(data_directory: Path, count: int) -> list[str]:
    headlines = pl.read_csv(data_directory / "upworthy" / "train.csv")["headline"].unique().sort()
    return headlines.sample(count, seed=0).to_list()


def _time_predict(model: Path | str, drafts: pl.DataFrame, directory: Path, repeat_count: int) -> str:
    """Return the median seconds of a new process whose cache has the graphs but none of the texts."""
    drafts.write_csv(drafts_path := directory / "drafts.csv")
    arguments = ("predict", model, drafts_path, "--out", directory / "out.csv")
    usages = [run_command(*arguments, ADWHY_CACHE=create_cache_directory(directory)) for _ in range(repeat_count)]
    return f"{np.median([usage.seconds for usage in usages]):.2f}"


def _print_import_time() -> None:
    seconds = np.median([time_call(run_script, "import torch")[1] for _ in range(_REPEAT_COUNT)])
    print_table(["`import torch`, s"], [[f"{seconds:.2f}"]])


def benchmark_predict(_: Path) -> None:
    """Simulated drafts, each with its own headline. The default and `--quality fast` both read them with MiniLM."""
    account = adwhy.simulate_account(ads=200, days=30, drafts=2000, seed=77)
    drafts = account.drafts.with_columns(Headline=pl.format("{} (style {})", "Headline", pl.int_range(pl.len())))
    with tempfile.TemporaryDirectory() as name:
        adwhy.fit(account.daily).save(model_directory := Path(name) / "model")
        _print_import_time()
        print_table(
            ["Drafts", "`predict`, s"],
            (
                (count, _time_predict(model_directory, drafts[:count], Path(name), repeat_count))
                for count, repeat_count in ((20, _REPEAT_COUNT), (2000, 1))
            ),
        )


def benchmark_predict_pretrained(data_directory: Path) -> None:
    """Real headlines with RoBERTa, which is the default for a large English account."""
    drafts = pl.DataFrame({"headline": _sample_headlines(data_directory, 100)})
    with tempfile.TemporaryDirectory() as name:
        adwhy.load("pretrained").predict(pl.DataFrame({"headline": [secrets.token_hex(4)]}))  # Exports the graph.
        print_table(
            ["Headlines", "`predict`, s"],
            ((count, _time_predict("pretrained", drafts[:count], Path(name), 1)) for count in (20, 100)),
        )


def _encode_texts(backend_name: str, texts: list[str]) -> np.ndarray:
    """Return each text's mean word state."""
    source = PretrainedSource.from_name(DEFAULT_BACKBONE, TEXT_ERROR_HINT)
    encoder, words = load_backend("cpu", backend_name).load_text_encoder(source), list(map(split_words, texts))
    states = encoder.compute_word_states(words, encoder.get_state_size(), write_cache=False).astype(np.float32)
    return np.stack([part.mean(axis=0) for part in np.split(states, np.cumsum(list(map(len, words)))[:-1])])


def benchmark_encoding(data_directory: Path) -> None:
    from sentence_transformers import SentenceTransformer

    # The suffix makes every text a cache miss.
    texts = [f"{headline} §" for headline in _sample_headlines(data_directory, 832)]
    encoders = {
        "adwhy": partial(_encode_texts, "onnx"),
        "sentence-transformers": SentenceTransformer(DEFAULT_BACKBONE, device="cpu").encode,
    }
    for encode in encoders.values():
        encode(texts[:32])
    print_table(
        ("Encoder", "Headlines per second"),
        ((name, round(len(texts[32:]) / time_call(encode, texts[32:])[1])) for name, encode in encoders.items()),
    )


def benchmark_accuracy(data_directory: Path) -> None:
    """Compare one model's scores and word effects in int8 with those of the transformers module."""
    table = pl.read_csv(data_directory / "upworthy" / "train.csv")
    drafts = table[-400:].select("headline")
    with tempfile.TemporaryDirectory() as name:
        adwhy.fit(table[:3000], text="headline", within="test", quality="fast").save(Path(name) / "model")
        models = [
            adwhy.Model(load_model(Path(name) / "model", load_backend("cpu", runtime))) for runtime in ("onnx", "torch")
        ]
    scores = [model.predict(drafts)["score"].to_numpy() for model in models]
    effects = [[part.effect for row in model.explain(drafts[::20]).rows for part in row.parts] for model in models]
    print_table(
        ["Quantity", "Count", "Standard deviation", "Root mean square difference", "Correlation"],
        (
            (
                name,
                len(exact),
                f"{np.std(exact):.4f}",
                f"{np.mean(np.subtract(quantized, exact) ** 2) ** 0.5:.4f}",
                f"{np.corrcoef(quantized, exact)[0, 1]:.4f}",
            )
            for name, (quantized, exact) in (("Scores", scores), ("Word effects", effects))
        ),
    )


if __name__ == "__main__":
    run_parts(__doc__, [benchmark_predict, benchmark_predict_pretrained, benchmark_encoding, benchmark_accuracy])
