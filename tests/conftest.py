import gc
import os
from pathlib import Path
from unittest import mock

import polars as pl
import pytest
import torch
from hypothesis import settings
from reviews import make_reviews
from training_limits import limit_member_count, use_single_backtest_fold

import adwhy
from adwhy.core.model_config import ModelConfig
from adwhy.interfaces.cli import main
from adwhy.interfaces.web import worker
from adwhy.interfaces.web.workspace import Workspace, WorkspaceConfig
from adwhy.simulate.ad_copy import TEMPLATES_BY_LANGUAGE

FAST_CONFIG = ModelConfig.from_options(encoder="gru", epochs=1)
MARKUP_PAYLOAD = "<script>window.ran = 1</script><img src=x onerror=window.ran=1>"

SLOW_TEST_PATHS = (
    "tests/tasks/fit/",
    "tests/tasks/forecast/",
    "tests/media/",
    "tests/backends/",
    "tests/training/",
    "tests/reporting/",
    "tests/web/",
    "tests/interfaces/",
    "tests/core/test_distributed.py",
)

# Torch, transformers and the collected tests are long-lived objects, which the garbage collector would scan often.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Run the slow files first, so that parallel workers finish together."""
    items.sort(key=lambda item: not item.nodeid.startswith(SLOW_TEST_PATHS))


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    os.environ["ADWHY_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def optional_ocr():
    """OCR takes a tenth of a second for each image, so it runs only where a test passes `ocr=True`."""
    with mock.patch("adwhy.preprocessing.image_words._is_read_by_default", return_value=False):
        yield


@pytest.fixture(scope="session")
def public_data():
    directory = Path(os.environ.get("ADWHY_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("the public data sets are absent; set ADWHY_DATA to their directory")
    return directory


@pytest.fixture(scope="session")
def account():
    return adwhy.simulate_account(ads=480, drafts=300, seed=1)


@pytest.fixture(scope="session")
def tiny_text_backbone(tmp_path_factory):
    """A directory with an untrained byte-level transformer, which stands in for a download."""
    from tokenizers import ByteLevelBPETokenizer
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    directory = tmp_path_factory.mktemp("backbone")
    tokenizer = ByteLevelBPETokenizer()
    templates = TEMPLATES_BY_LANGUAGE["en"]
    tokenizer.train_from_iterator(
        [text.lower() for text in templates.headlines + templates.value_propositions], 400, 1, show_progress=False
    )
    PreTrainedTokenizerFast(tokenizer_object=tokenizer._tokenizer).save_pretrained(directory)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    BertModel(BertConfig(vocab_size=400, initializer_range=0.2, **sizes)).save_pretrained(directory)
    return directory


@pytest.fixture(scope="session")
def tiny_vision_backbone(tmp_path_factory):
    """A directory with an untrained vision transformer, which stands in for a download."""
    from transformers import Dinov2Config, Dinov2Model

    directory = tmp_path_factory.mktemp("vision")
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, mlp_ratio=1, patch_size=28)
    Dinov2Model(config).save_pretrained(directory)
    return directory


@pytest.fixture(scope="session")
def model(account, tiny_text_backbone):
    with limit_member_count(2):
        return adwhy.fit(account.daily, encoder=tiny_text_backbone, networks=True)


@pytest.fixture(scope="session")
def model_directory(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved") / "model"
    model.save(directory)
    return directory


@pytest.fixture
def run_cli(capsys):
    """Run the command in this process: (exit code, standard output, standard error)."""

    def run_command(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return exit_info.value.code, *capsys.readouterr()

    return run_command


@pytest.fixture
def write_file(tmp_path):
    """Write text or bytes to a new file, and return its path."""

    def save(content, name=None):
        path = tmp_path / (name or f"file{len(list(tmp_path.iterdir()))}.csv")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def single_member_ensemble():
    """Train one network instead of an ensemble, where more would only slow the test."""
    with limit_member_count(1):
        yield


@pytest.fixture
def single_backtest_fold():
    """Backtest on one fold, where the test concerns the final model."""
    with use_single_backtest_fold():
        yield


@pytest.fixture(scope="session")
def fit_reviews():
    def fit(table, **options):
        with limit_member_count(2), use_single_backtest_fold(), pytest.MonkeyPatch.context() as patch:
            patch.setattr("adwhy.training.network_trainer._MAX_BATCH_SIZE", 32)
            return adwhy.fit(table, **{"text": "text", "label": "label", "encoder": "bilstm", "epochs": 5} | options)

    return fit


@pytest.fixture(scope="session")
def review_model(fit_reviews):
    """A model of simulated reviews, whose label rests on one planted word."""
    return fit_reviews(make_reviews(400))


@pytest.fixture(scope="session")
def markup_payload():
    return MARKUP_PAYLOAD


@pytest.fixture(scope="session")
def markup_account():
    """One of its audiences, and every ad of one headline, has markup in its name."""
    account = adwhy.simulate_account(ads=288, days=28, seed=3)
    with_markup = pl.col("Headline").str.replace("from our catalogue", MARKUP_PAYLOAD, literal=True)
    with_markup = with_markup, pl.col("Audience", "Ad set name").str.replace("Parents", MARKUP_PAYLOAD, literal=True)
    return account, account.daily.with_columns(*with_markup), account.drafts.with_columns(*with_markup)


@pytest.fixture(scope="session")
def fitted_workbench(markup_account, tmp_path_factory):
    """A fitted workbench's directory, and the `Report` that was saved in it."""
    workspace = Workspace(tmp_path_factory.mktemp("workbench"))
    workspace.initialize_directory()
    workspace.write_config(WorkspaceConfig(target_cpa=25, title=MARKUP_PAYLOAD))
    for kind, table in zip(("exports", "drafts"), markup_account[1:], strict=True):
        workspace.resolve_path(kind, "ads.csv").parent.mkdir()
        table.write_csv(workspace.resolve_path(kind, "ads.csv"))
    with limit_member_count(2), mock.patch.object(worker, "_save_report", wraps=worker._save_report) as save_report:
        worker.build_outputs(workspace, workspace.root, FAST_CONFIG)
    return workspace.root, save_report.call_args.args[0]


@pytest.fixture(scope="session")
def fitted_workbench_directory(fitted_workbench):
    return fitted_workbench[0]
