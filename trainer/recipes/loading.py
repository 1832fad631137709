"""Loading of TOML recipes: inheritance from a base, and type and range checks of every key."""

import difflib
import logging
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from dmhmm.formats.errors import InputError, combine_errors
from dmhmm.formats.files import read_text
from dmhmm.trainer.dataset.augmentation import Augmentation
from dmhmm.trainer.dataset.preparation import DatasetConfig
from dmhmm.trainer.frontend import Analysis
from dmhmm.trainer.recipes.keys import (
    RECIPE_KEYS,
    SELECTION_KEYS,
    STOPPING_RULES,
    Key,
    get_arguments,
)
from dmhmm.trainer.recipes.registry import STAGES, Settings, Step

log = logging.getLogger("dmhmm")

BUILT_IN_DIRECTORY = Path(__file__).parents[1] / "data" / "recipes"
_CONFIG_TABLES = ("front_end", "data", "augmentation")
_MAX_BASE_DEPTH = 8


@dataclass(frozen=True)
class Recipe:
    """A recipe whose keys have valid types and ranges."""

    #: Keyword arguments of `Analysis`. The default sample rate depends on the recordings.
    front_end: Mapping[str, Any]
    data: DatasetConfig
    augmentation: Augmentation
    steps: tuple[Step, ...]


def list_built_in_recipes() -> list[str]:
    """Return the names of the bundled recipes."""
    return sorted(path.stem for path in BUILT_IN_DIRECTORY.glob("*.toml"))


def load_recipe(source: str | Path, overrides: Settings | None = None) -> Recipe:
    """Load a built-in recipe or a file. `overrides` are tables that take it as their base."""
    document = _merge_tables(_read_tables(source, Path(), 0), overrides or {})
    try:
        names = msgspec.convert(document.pop("stages", None), list[str])
    except msgspec.ValidationError:
        names = []
    if not names:
        raise InputError(f'{source}: list the stages, as stages = [...], or set base = "default"')
    tables = {name: table for name, table in document.items() if isinstance(table, dict)}
    errors = [_format_unknown("key", k, ["base", "stages"]) for k in document if k not in tables]
    steps = {}
    for name in dict.fromkeys([*names, *(name for name in tables if name not in _CONFIG_TABLES)]):
        table = dict(tables.get(name, {}))
        if (stage := str(table.pop("stage", name))) not in STAGES:
            errors.append(_format_unknown("stage or table", stage, [*RECIPE_KEYS, *tables, *names]))
            continue
        settings = _convert_table(name, table, RECIPE_KEYS[stage] | SELECTION_KEYS, errors)
        selection = {key: settings.pop(key) for key in SELECTION_KEYS if key in settings}
        steps[name] = Step(name, stage, settings, selection)
        if name in names:
            missing = RECIPE_KEYS[stage].keys() - STAGES[stage].get_defaults().keys() - table.keys()
            errors += [f"[{name}] needs {key}" for key in sorted(missing)]
    front_end, data, augmentation = (
        get_arguments(keys, _convert_table(name, tables.get(name, {}), keys, errors))
        for name in _CONFIG_TABLES
        for keys in [RECIPE_KEYS[name]]
    )
    if errors:
        raise combine_errors(f"{source}: invalid recipe:", errors)
    try:
        Analysis(**front_end)
        configs = DatasetConfig(**data), Augmentation(**augmentation)
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None
    return Recipe(front_end, *configs, tuple(steps[name] for name in names))


def _convert_table(
    name: str, table: Settings, keys: Mapping[str, Key], errors: list[str]
) -> dict[str, Any]:
    """Return the valid settings of `table`, and append a message to `errors` for each other."""
    settings = {}
    for key, value in table.items():
        try:
            settings[key] = msgspec.convert(value, keys[key].value_type)
        except KeyError:
            errors.append(f"[{name}] {_format_unknown('key', key, keys)}")
        except msgspec.ValidationError:
            errors.append(f"[{name}] {key} is {value!r}, but must be {keys[key].description}")
    return settings


def _format_unknown(kind: str, name: str, choices: Collection[str]) -> str:
    """Report an unknown `name`, with the closest of `choices` or else all of them."""
    choices = [choice for choice in choices if choice != name]
    if closest := difflib.get_close_matches(name.lower(), choices, 1):
        return f"There is no {kind} {name!r}; did you mean {closest[0]!r}?"
    return f"There is no {kind} {name!r}; there are {', '.join(dict.fromkeys(choices))}."


def _read_tables(source: str | Path, directory: Path, depth: int) -> dict[str, Any]:
    """Parse the recipe `source`, relative to `directory`, and merge it over its bases."""
    built_in = list_built_in_recipes()
    path = BUILT_IN_DIRECTORY / f"{source}.toml" if str(source) in built_in else directory / source
    if not path.suffix and not path.is_file():
        message = _format_unknown("recipe", str(source), built_in)
        raise InputError(f"{message} Or name a .toml file.")
    if depth > _MAX_BASE_DEPTH:
        raise InputError(f"{path}: base is circular, or nested more than {_MAX_BASE_DEPTH} deep")
    text = read_text(path)
    try:
        tables = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: invalid TOML: {error}") from None
    base = tables.pop("base", None)
    try:
        inherited = {} if base is None else _read_tables(str(base), path.parent, depth + 1)
    except InputError as error:
        raise error if depth else InputError(f"{path}: in its base: {error}") from None
    merged = _merge_tables(inherited, tables)
    if not depth and isinstance(names := merged.get("stages"), list):
        for unused in (name for name in tables if name in STAGES and name not in names):
            log.warning("%s: [%s] has no effect, as stages does not list it", path, unused)
    return merged


def _merge_tables(base: Settings, overrides: Settings) -> dict[str, Any]:
    merged = {**base, **overrides}
    for name, table in overrides.items():
        if isinstance(base.get(name), dict) and isinstance(table, dict):
            displaced = STOPPING_RULES if table.keys() & STOPPING_RULES else ()
            merged[name] = {k: v for k, v in base[name].items() if k not in displaced} | table
    return merged
