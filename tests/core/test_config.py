import pytest

from adwhy import InputError
from adwhy.core.messages import Message
from adwhy.core.model_config import PUBLISHED_VISION_BACKBONE, ModelConfig, TrainingConfig
from adwhy.data.roles import ColumnRoles
from adwhy.readers.config import ReaderConfig
from adwhy.tasks.forecast.config import ForecastConfig
from adwhy.tasks.registry import TASKS, load_task

CONFIG_BUILDERS = {
    "constructor": lambda **options: TrainingConfig(**options),
    "from_options": lambda **options: ModelConfig.from_options(**options),
    "replace": lambda **options: TrainingConfig().replace(**options),
    "nested_replace": lambda **options: ModelConfig().replace(**options),
    "model_copy": lambda **options: TrainingConfig().model_copy(update=options),
    "model_validate": lambda **options: ModelConfig.model_validate({"training": options}),
}


@pytest.mark.parametrize("builder_name", CONFIG_BUILDERS)
@pytest.mark.parametrize("options", [{"epoch": 3}, {"epochs": -1}, {"perturb": "strong"}], ids=str)
def test_every_construction_path_validates(builder_name, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        CONFIG_BUILDERS[builder_name](**options)


def test_invalid_option_error_names_option_constraint_and_value():
    with pytest.raises(InputError) as error:
        ModelConfig.from_options(frames=500)
    constraint = Message("core.constraint_le", bound=120)
    assert error.value.message == Message("core.invalid_option", name="frames", value="500", constraint=constraint)


def test_replace_runs_cross_field_validation():
    with pytest.raises(InputError) as error:
        ColumnRoles(label="genre").replace(value="price")
    assert error.value.message.code == "data.several_outcome_kinds"


def test_flat_options_reach_nested_configs_and_keep_task_defaults():
    config = ForecastConfig.from_options(epochs=3, frames=2, target_cpa=["40", "Sale=25"], text="Headline", seed=None)
    hyperparameters = config.survival.hyperparameters

    assert (hyperparameters.training.epochs, hyperparameters.encoders.frames) == (3, 2)
    assert hyperparameters.encoders.encoder == "bilstm"
    assert config.decisions.target_cpa == {"": 40, "Sale": 25}
    assert config.roles.text == ("Headline",)


def test_published_architecture_presets_yield_to_explicit_options():
    config = ModelConfig.from_options(wiring="ikeda2020", epochs=5)
    assert (config.encoders.media_encoder, config.training.loss) == (PUBLISHED_VISION_BACKBONE, "log-rates")
    assert config.training.epochs == 5


def test_replace_keeps_parsed_values(tmp_path):
    config = ReaderConfig.from_options(column={"campaign": "Kampagne"}, encoding={tmp_path: "cp932", "": "cp1250"})
    assert config.replace(sheet="Ads").model_dump() == config.model_dump() | {"sheet": "Ads"}


@pytest.mark.parametrize("task_name", TASKS)
def test_task_options_do_not_collide_with_reader_options(task_name):
    assert load_task(task_name).config_type.list_options().keys().isdisjoint(ReaderConfig.list_options())
