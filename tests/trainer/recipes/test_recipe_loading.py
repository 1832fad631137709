import pytest

from dmhmm.formats.errors import InputError
from dmhmm.trainer import train as training
from dmhmm.trainer.frontend import Analysis
from dmhmm.trainer.recipes.loading import list_built_in_recipes, load_recipe
from dmhmm.trainer.recipes.validation import validate_recipe
from tests.trainer.small_training import RECIPE, load_small_recipe, run_recipe, write_recipe


def load_text(directory, text):
    write_recipe(directory)
    (directory / "mine.toml").write_bytes(text.encode())
    return load_recipe(directory / "mine.toml")


@pytest.mark.parametrize("name", list_built_in_recipes())
def test_validate_recipe_accepts_built_in_recipes(name, tiny_model, caplog):
    recipe = load_recipe(name)
    if any(step.stage == "network" for step in recipe.steps):
        pytest.importorskip("torch", reason="needs the torch extra")
    has_start = name == "adapt" or recipe.data.aligner
    validate_recipe(recipe.steps, tiny_model if has_start else Analysis(**recipe.front_end))
    assert not caplog.text


def test_load_recipe_accepts_bom_and_crlf(tmp_path):
    saved = "\ufeff# Моя модель\n\n" + RECIPE.replace(" = ", "\t=  ").rstrip()
    assert load_text(tmp_path, saved.replace("\n", " \r\n")) == load_small_recipe(tmp_path)


def test_load_recipe_overrides_base_per_key(tmp_path):
    text = 'base = "small.toml"\n[lda]\ndims = 20\nhours = 2\n[pool_rows]\nratio = 0.5'
    steps = {step.name: step for step in load_text(tmp_path, text).steps}
    assert steps["lda"].settings == {"context": 2, "dims": 20}
    assert steps["lda"].selection == {"hours": 2}
    assert steps["pool_rows"].settings == {"ratio": 0.5}


def test_load_recipe_warns_about_unused_table(tmp_path, caplog):
    load_text(tmp_path, 'base = "small.toml"\n[screen]\ndeviations = 3')
    assert "[screen] has no effect" in caplog.text


INVALID_RECIPES = {
    "[lda]\ndimms = 3": "There is no key 'dimms'; did you mean 'dims'?",
    "[lda]\nDims = 3": "did you mean 'dims'?",
    "[genone]\nshare = 0.5": "did you mean 'genones'?",
    "[frontend]\nhop_ms = 10": "did you mean 'front_end'?",
    'stage = ["lda"]': "did you mean 'stages'?",
    'stages = ["flat-start"]': "did you mean 'flat_start'?",
    "stages = []": "list the stages",
    'stages = ["fit_flash"]': "[fit_flash] needs max_flash",
    "[lda]\ndims = 0": "dims is 0, but must be an integer from 1 to 160",
    "[lda]\ndims = 2.5": "must be an integer",
    '[lda]\ndims = "20"': "must be an integer",
    "[lda]\ndims = true": "must be an integer",
    "[lda]\ndims = 1" + "0" * 400: "must be an integer",
    "[lda]\ndims = 1" + "0" * 5000: "invalid TOML",
    "[lda]\nhours = 1" + "0" * 400: "must be a number from 0.001",
    "[augmentation]\nhousework_probability = 2": "housework_probability is 2, but",
    "[augmentation]\nsnr_db = [1, 2, 3]": "must be [low, high], each a number from -100 to 100",
    "[lda]\nhours = 0": "hours is 0",
    "[lda]\niterations = 1000000": "from 0 to 1000",
    "[ci_ptm]\ngaussians = 100000": "from 1 to 128",
    "[genones]\ngaussians = [8, 0]": "a list of one or more, each an integer from 1 to 128",
    "[genones]\ngaussians = []": "must be a list of one or more",
    "[genones]\ngaussians = 8": "must be a list",
    "[discriminate]\nscale = 0": "scale is 0",
    "[discriminate]\nrate = nan": "rate is nan",
    "[discriminate]\nepochs = -1": "epochs is -1",
    '[discriminate]\ncriterion = "mce"': '"mmi" or "mmse"',
    "[pool_rows]\nratio = 40": "from 0 to 1",
    "[data]\nheld_out = 0": "held_out is 0, but must be above 0",
    "[data]\nstates_per_phone = 0": "states_per_phone is 0, but must be an integer from 1 to 8",
    "[data]\ncopies = 100000": "copies is 100000, but must be an integer from 0 to 100",
    "[front_end]\nhop_ms = 0": "hop_ms is 0",
    "[augmentation]\nspeed = [1.1, 0.9]": "lowest first",
    "[lda\ndims = 3": "at line 2",
    "[discriminate]\nrate = 0,01": "at line 3",
}


@pytest.mark.parametrize("text", INVALID_RECIPES, ids=lambda text: text[:40])
def test_load_recipe_error_names_file_and_cause(tmp_path, text):
    with pytest.raises(InputError, match=r"mine\.toml") as caught:
        load_text(tmp_path, f'base = "small.toml"\n{text}')
    assert INVALID_RECIPES[text] in str(caught.value)


def test_load_recipe_lists_all_errors(tmp_path):
    with pytest.raises(InputError, match=r"(?s)gausians.*dims is 0"):
        load_text(tmp_path, 'base = "small.toml"\n[lda]\ndims = 0\n[ci_ptm]\ngausians = 4')


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ("quik", "did you mean 'quick'"),
        ("mine.toml", "base is circular"),
        ("no.toml", "cannot read"),
    ],
)
def test_load_recipe_reports_unreadable_base(tmp_path, base, message):
    with pytest.raises(InputError, match=f"mine.toml: in its base: .*{message}"):
        load_text(tmp_path, f'base = "{base}"')


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"stages": ["flat_start", "cd_ptm"]}, "[cd_ptm] must come after ci_ptm"),
        ({"stages": ["flat_start", "ci_ptm", "flat_start"]}, "[flat_start] must come before"),
        ({"stages": ["flat_start", "ci_ptm", "genones", "cd_ptm"]}, "before genones"),
        ({"stages": ["flat_start", "pool_rows"]}, "[pool_rows] must come after discretise"),
        ({"stages": ["lda", "discretise", "reestimate", "discriminate"]}, "Gaussians in between"),
        ({"stages": ["lda", "discretise", "merge_leaves"]}, "exactly one of ratio, info_lost"),
        ({"stages": ["flat_start", "tune"], "tune": {"everyone": True}}, "held-out speakers"),
        ({"flat_start": {"iterations": 0}}, "at least one iteration"),
        ({"lda": {"dims": 66}}, "at most the 65 values"),
        ({"lda": {"context": 7}, "front_end": {"cepstra": 24}}, "above the limit of 320"),
        ({"discretise": {"subvectors": 3}}, "ask for 4 to 16 subvectors"),
        ({"genones": {"gaussians": [3]}}, "1 or a multiple of 4 gaussians, not 3"),
        ({"stages": ["layers"], "layers": {"taps": [3]}}, "as many taps as spacings and units"),
        ({"stages": ["layers"], "layers": {"spacing": [1, 2, 3, 4, 1]}}, "spans 20 frames"),
        ({"stages": ["layers"], "layers": {"taps": [2, 3, 3, 3, 1]}}, "must be even"),
        ({"stages": ["layers"], "layers": {"units": [20] * 5}}, "multiples of 16"),
        ({"stages": ["layers"], "layers": {"units": [96] * 5}}, "gives a layer 288 inputs"),
        ({"stages": ["flat_start", "ci_ptm", "layers", "cd_ptm"]}, "must come after ci_ptm"),
        ({"discretise": {"bits": 0}}, "ask for 8 to 64"),
        ({"discriminate": {"smooth": 0, "rough": 0}}, "smooth or rough"),
        (
            {"stages": ["lda", "shared_covariance"], "shared_covariance": {"kind": "low-rank"}},
            "rank must be below the 16",
        ),
    ],
)
def test_open_training_rejects_invalid_steps_before_extraction(
    speech, tmp_path, monkeypatch, overrides, message
):
    monkeypatch.delattr(training, "prepare_dataset")
    with pytest.raises(InputError) as caught:
        run_recipe(speech, load_small_recipe(tmp_path, **overrides))
    assert message in str(caught.value)


def test_validate_recipe_rejects_flat_start_of_trained_model(speech, tmp_path, tiny_model):
    with pytest.raises(InputError, match="cannot start from a trained model"):
        run_recipe(speech, load_small_recipe(tmp_path), start_from=tiny_model)


def test_run_steps_validates_steps_outside_the_recipe(speech, tmp_path):
    recipe = load_small_recipe(tmp_path)
    with (
        training.open_training(speech[::10], recipe, jobs=1) as pipeline,
        pytest.raises(InputError, match=r"\[cd_ptm\] must come after ci_ptm"),
    ):
        pipeline.run_steps([recipe.steps[0], recipe.steps[2]])
