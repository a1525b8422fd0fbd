"""Images and video: accuracy on real ads, planted effects, the paper's ablations, speed and memory."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import av
import numpy as np
import polars as pl
import torch
from common import print_table, run_parts, run_script, time_call
from numpy.typing import ArrayLike
from PIL import Image, ImageOps
from scipy.stats import spearmanr
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel

import adwhy
from adwhy.core.model_config import DEFAULT_VISION_BACKBONE, PUBLISHED_VISION_BACKBONE, ModelConfig
from adwhy.data.creatives import aggregate_creatives
from adwhy.data.input_rows import build_input_rows
from adwhy.data.roles import ColumnRoles
from adwhy.models.backend import load_backend
from adwhy.models.outcomes import resolve_outcomes
from adwhy.nn.pretrained.image_backbone import to_image_tensor
from adwhy.nn.pretrained.image_statistics import compute_image_statistics
from adwhy.preprocessing.media_reader import FrameFeatures
from adwhy.preprocessing.preprocessor import Preprocessor
from adwhy.readers.reader import read_table
from adwhy.rendering.media import list_column_parts
from adwhy.simulate import SimulatedAccount, add_media
from adwhy.tasks.robustness.view import ROBUSTNESS_HEADINGS, describe_robustness, format_robustness_rows
from adwhy.training.ensemble_trainer import EnsembleTrainer

PIXEL_MEAN, PIXEL_STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()
READ_LONG_VIDEO = "import sys; from adwhy.preprocessing.video_files import read_video; read_video(sys.argv[1], 224, 15)"


def load_rated_ads(data_directory: Path) -> pl.DataFrame:
    directory = data_directory.absolute() / "ad_images"
    return pl.read_csv(directory / "ads.csv").with_columns(image=f"{directory}/" + pl.col("image"))


def format_correlation(first: ArrayLike, second: ArrayLike) -> str:
    return f"{np.corrcoef(first, second)[0, 1]:.3f}"


@cache
def load_stock_network() -> torch.nn.Module:
    return AutoModel.from_pretrained(DEFAULT_VISION_BACKBONE).eval()


@torch.no_grad()
def embed_with_stock_network(images: list[Image.Image]) -> np.ndarray:
    """Embed with the transformers defaults (float32, 224 x 224 pixels, every layer), in batches of 16."""
    squares = [ImageOps.pad(image.convert("RGB"), (224, 224), color=(124, 116, 104)) for image in images]
    pixels = (torch.stack(list(map(to_image_tensor, squares))) - PIXEL_MEAN) / PIXEL_STD
    return torch.cat([load_stock_network()(batch).pooler_output for batch in pixels.split(16)]).numpy()


@torch.no_grad()
def compute_stock_features(images: list[Image.Image]) -> np.ndarray:
    """Compute adwhy's features with the stock float32 network, using adwhy's padding so that they are comparable."""
    features = []
    for image in images:
        pixels = to_image_tensor(ImageOps.contain(image.convert("RGB"), (224, 224)))
        height_padding, width_padding = -pixels.shape[1] % 28, -pixels.shape[2] % 28
        margins = (
            width_padding // 2,
            width_padding - width_padding // 2,
            height_padding // 2,
            height_padding - height_padding // 2,
        )
        canvas = torch.nn.functional.pad((pixels - PIXEL_MEAN) / PIXEL_STD, margins)
        states = load_stock_network()(canvas[None], output_hidden_states=True).hidden_states[10][0]
        pooled_states = torch.nn.functional.layer_norm(
            torch.stack([states[0], states[1:].mean(dim=0)]), states.shape[1:]
        )
        features.append(torch.cat([pooled_states.flatten(), compute_image_statistics(pixels)]))
    return torch.stack(features).numpy()


def benchmark_ratings(data_directory: Path) -> None:
    ads = load_rated_ads(data_directory).sort("fold")

    def build_row(name: str, **options: object) -> tuple[str, ...]:
        scores, backtest_correlations = [], []
        for fold in range(5):
            model = adwhy.fit(ads.filter(pl.col("fold") != fold), image="image", value="rating", **options)
            scores += model.predict(ads.filter(pl.col("fold") == fold))["score"].to_list()
            backtest_correlations.append(model.backtest.metrics["correlation"].value)
        return name, f"{np.mean(backtest_correlations):.3f}", format_correlation(scores, ads["rating"])

    ridge = make_pipeline(StandardScaler(), RidgeCV(np.geomspace(1, 1e5, 21)))
    features = embed_with_stock_network([Image.open(path) for path in ads["image"]])
    predicted = cross_val_predict(ridge, features, ads["rating"], cv=PredefinedSplit(ads["fold"]))
    rows = [
        build_row("adwhy (DINOv2-small and OCR)", ocr=True),
        build_row("adwhy, `--no-ocr`", ocr=False),
        build_row("adwhy, `--no-ocr`, ResNet-50", ocr=False, media_encoder=PUBLISHED_VISION_BACKBONE),
        ("Ridge on stock DINOv2-small", "", format_correlation(predicted, ads["rating"])),
    ]
    print_table(("Model", "Backtest within the training folds", "Five test folds"), rows)


def benchmark_planted(data_directory: Path) -> None:
    account = add_media(adwhy.simulate_account(ads=360, drafts=200, seed=7), TEMPORARY_DIRECTORY.name, seed=7)
    model = adwhy.fit(account.daily, image="Image", video="Video")
    truth = account.draft_truth.with_row_index().filter(
        pl.col("offer_box").is_not_null() | (pl.col("offer_second") == 0)
    )
    region_hits, frame_hits = [], []
    for row, draft_truth in zip(model.explain(account.drafts[truth["index"]]).rows, truth.to_dicts(), strict=True):
        if offer_box := draft_truth["offer_box"]:
            boxes = [part.box for part in sorted(list_column_parts(row, "Image"), key=lambda part: -abs(part.effect))]
            region_hits.append(
                [all(box[i] < offer_box[i + 2] and offer_box[i] < box[i + 2] for i in (0, 1)) for box in boxes]
            )
        if draft_truth["offer_second"] == 0:
            frames = sorted(list_column_parts(row, "Video"), key=lambda part: -abs(part.effect))
            frame_hits.append([frame.second < 2 for frame in frames])
    rows = [
        (
            name,
            len(hits),
            f"{np.mean([ranked_hits[0] for ranked_hits in hits]):.0%}",
            f"{np.mean(list(map(np.mean, hits))):.0%}",
        )
        for name, hits in (("Region", region_hits), ("Second", frame_hits))
    ]
    print_table(("Planted", "Explanations", "Ranked first", "Random baseline"), rows)


@cache
def simulate_video_account() -> SimulatedAccount:
    """Simulate an account in which every ad has a video. Its length is a numeric field with no effect."""
    account = adwhy.simulate_account(ads=240, drafts=80, seed=7)
    account = add_media(account, Path(TEMPORARY_DIRECTORY.name, "videos"), images=0, videos=1, seed=7)
    lengths = pl.concat(truth.select("Video", Length="seconds") for truth in (account.ad_truth, account.draft_truth))
    tables = {
        name: getattr(account, name).join(lengths, "Video", maintain_order="left") for name in ("daily", "drafts")
    }
    return SimulatedAccount(**vars(account) | tables)


def measure_ablation(architecture: str, **changes: object) -> str:
    """Train one network per seed, as in the paper, and format its correlation with the drafts' true log click rates.

    The rates are centered on the mean of each ad set's past ads.
    """
    account, backend = simulate_video_account(), load_backend()
    past_ads = account.daily.unique("Ad ID").join(account.ad_truth, left_on="Ad ID", right_on="ad")
    group_means = dict(past_ads.group_by("Ad set name").agg(pl.col("ctr").log().mean()).iter_rows())
    truth = account.draft_truth["ctr"].log() - account.drafts["Ad set name"].replace_strict(group_means)

    config = ModelConfig.from_options(wiring=architecture, outcome="ctr", frames=changes.pop("frames", 15))
    inputs = {"video": "Video", "text": ["Headline", "Description"], "field": ["Audience", "Genre", "Length"]}
    roles = ColumnRoles(
        **inputs | changes, within="Ad set name", ad="Ad ID", impressions="Impressions", clicks="Link clicks"
    )
    creatives = aggregate_creatives(read_table(account.daily), roles, {"Length"})
    preprocessor = Preprocessor.fit(creatives.rows.inputs, roles, config.encoders.encoder, backend, config)
    encoded_ads = preprocessor.encode(creatives.rows.inputs, backend)
    encoded_drafts = preprocessor.encode(
        build_input_rows(read_table(account.drafts, keep_all_rows=True), roles, {"Length"}).inputs, backend
    )
    correlations = []
    for seed in range(3):
        trainer = EnsembleTrainer(
            preprocessor,
            config.replace(seed=seed),
            resolve_outcomes(creatives, config, Path("daily")),
            encoded_ads,
            backend,
        )
        ensemble = trainer.train_ensemble(creatives, np.arange(len(encoded_ads)), 1, lambda _: None)
        correlations.append(
            np.corrcoef(
                ensemble.predict_outputs(encoded_drafts, np.arange(len(encoded_drafts))).outputs["ctr"][:, 0], truth
            )[0, 1]
        )
    return f"{np.mean(correlations):.2f} ± {np.std(correlations, ddof=1):.2f}"


def print_ablations(changes: dict[str, dict[str, object]]) -> None:
    rows = (
        (name, measure_ablation("default", **options), measure_ablation("ikeda2020", **options))
        for name, options in changes.items()
    )
    print_table(("Change", "Default", "`ikeda2020`"), rows)


def benchmark_layers(data_directory: Path) -> None:
    print_ablations({"None (15 frames)": {}})
    print_table(
        ("Architecture", "Correlation"),
        ((name, measure_ablation(name)) for name in ("ikeda2020-joint", "ikeda2020-bare")),
    )


def benchmark_fewer_frames(data_directory: Path) -> None:
    print_ablations({"10 frames": {"frames": 10}})


def benchmark_more_frames(data_directory: Path) -> None:
    print_ablations({"20 frames": {"frames": 20}})


def benchmark_left_out(data_directory: Path) -> None:
    fields = ["Audience", "Genre", "Length"]
    changes = {f"No {role}": {role: ()} for role in ("video", "text", "field")}
    changes |= {f"No {name}": {"field": [field for field in fields if field != name]} for name in fields}
    print_ablations(changes | {"Fields only": {"video": (), "text": ()}})


@contextmanager
def use_empty_cache() -> Iterator[None]:
    previous_directory = os.environ.get("ADWHY_CACHE", "")
    os.environ["ADWHY_CACHE"] = tempfile.mkdtemp(dir=TEMPORARY_DIRECTORY.name)
    yield
    os.environ["ADWHY_CACHE"] = previous_directory


def decode_all_frames(path: str) -> list[Image.Image]:
    """Decode all frames to RGB and keep 15, as the conventional baseline does."""
    with av.open(path) as container:
        frames = [(frame.to_ndarray(format="rgb24"), frame.rotation) for frame in container.decode(video=0)]
    sampled_frames = (frames[int((index + 0.5) / 15 * len(frames))] for index in range(15))
    return [Image.fromarray(pixels).rotate(rotation, expand=True) for pixels, rotation in sampled_frames]


def compare_speed(
    model: adwhy.Model,
    column: str,
    paths: list[str],
    decode: Callable[[str], list[Image.Image]],
    compared_paths: list[str],
) -> tuple[str, ...]:
    """Measure files per second with loaded networks and an empty cache, and the rank correlation of the scores."""
    embed_with_stock_network(decode(paths[0]))
    with use_empty_cache():
        _, adwhy_seconds = time_call(model.predict, pl.DataFrame({column: paths}))
    _, stock_seconds = time_call(lambda: embed_with_stock_network([image for path in paths for image in decode(path)]))

    fitted_model, table = model.fitted_model, pl.DataFrame({column: compared_paths})
    with use_empty_cache():
        scores, rows = model.predict(table)["score"], fitted_model.extract_rows(read_table(table, keep_all_rows=True))
        adwhy_features = fitted_model.metadata.preprocessor.read_media(rows.inputs, fitted_model.backend)[column]
    features = (compute_stock_features(decode(path)) for path in compared_paths)
    stock_frames = [
        FrameFeatures(embeddings, np.arange(len(embeddings)), frames.duration)
        for embeddings, frames in zip(features, adwhy_features, strict=True)
    ]
    (outputs,) = fitted_model.predict_outputs(rows, media={column: stock_frames}).outputs.values()
    rank_correlation = spearmanr(scores, outputs[:, 0]).statistic
    return (
        f"{len(paths) / adwhy_seconds:.1f}",
        f"{len(paths) / stock_seconds:.2f}",
        f"{stock_seconds / adwhy_seconds:.1f}x",
        f"{rank_correlation:.4f}",
    )


SPEED_HEADINGS = ("Files", "adwhy, per second", "Stock, per second", "Ratio", "Rank correlation")


def benchmark_image_speed(data_directory: Path) -> None:
    ads = load_rated_ads(data_directory)
    model = adwhy.fit(ads.filter(pl.col("fold") > 0), image="image", value="rating")
    images = ads.filter(fold=0)["image"].to_list()
    squares = [f"{TEMPORARY_DIRECTORY.name}/{index}.jpg" for index in range(len(images))]
    for image, square in zip(images, squares, strict=True):
        Image.open(image).convert("RGB").resize((1080, 1080)).save(square)
    cases = {"`ad_images`": images, "The same as 1080 x 1080 JPEGs": squares}
    rows = (
        (name, *compare_speed(model, "image", paths, lambda path: [Image.open(path)], paths))
        for name, paths in cases.items()
    )
    print_table(SPEED_HEADINGS, rows)


def benchmark_video_speed(data_directory: Path) -> None:
    account = simulate_video_account()
    model = adwhy.fit(
        account.daily.select("Video", "Ad set name", "Ad ID", "Impressions", "Link clicks"), video="Video"
    )
    clips, simulated_clips = (
        sorted(map(str, (data_directory.absolute() / "video_clips").iterdir())),
        account.drafts["Video"].to_list(),
    )
    cases = {"`video_clips`": (clips, clips), "Simulated, 256 x 144": (simulated_clips[:8], simulated_clips[:30])}
    rows = (
        (name, *compare_speed(model, "Video", paths, decode_all_frames, compared_paths))
        for name, (paths, compared_paths) in cases.items()
    )
    print_table(SPEED_HEADINGS, rows)


def benchmark_memory(data_directory: Path) -> None:
    directory, rows = Path(TEMPORARY_DIRECTORY.name), []
    for repeat_count in (1, 10, 100):
        with (
            av.open(str(directory / "long.mkv"), "w") as long_video,
            av.open(str(data_directory / "video_clips/bigbuckbunny.mp4")) as clip,
        ):
            source = clip.streams.video[0]
            stream = long_video.add_stream_from_template(source)
            for repeat in range(repeat_count):
                clip.seek(0)
                for packet in (demuxed for demuxed in clip.demux(source) if demuxed.size):
                    shift = repeat * source.duration
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    long_video.mux(packet)
        peak_gigabytes = run_script(READ_LONG_VIDEO, Path(directory, "long.mkv")).gigabytes
        rows.append((f"{5.28 * repeat_count:.0f} s", f"{1e3 * peak_gigabytes:.0f}"))
    print_table(("720p video length", "Peak MB"), rows)


def benchmark_robustness(data_directory: Path) -> None:
    ads = load_rated_ads(data_directory)
    result = adwhy.fit(ads.filter(pl.col("fold") > 0), image="image", value="rating").robustness(ads.filter(fold=0))
    print_table(list(map(str, ROBUSTNESS_HEADINGS)), format_robustness_rows(result))
    print(f"\n{describe_robustness(result)}")


if __name__ == "__main__":
    run_parts(
        __doc__,
        [
            benchmark_ratings,
            benchmark_planted,
            benchmark_layers,
            benchmark_fewer_frames,
            benchmark_more_frames,
            benchmark_left_out,
            benchmark_image_speed,
            benchmark_video_speed,
            benchmark_memory,
            benchmark_robustness,
        ],
    )
