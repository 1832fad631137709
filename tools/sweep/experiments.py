"""Each experiment, as variants of a recipe. The first variant is the baseline."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from dmhmm.formats.errors import InputError
from dmhmm.trainer.recipes.registry import Step

Steps = tuple[Step, ...]

UNCLUSTERED = "unclustered"
BITS = (2, 3, 4, 5, 6, 7)
RATIOS = (0.3, 0.6, 0.8, 0.9, 0.97)
LEAF_RATIOS = (0.2, 0.4, 0.6, 0.8)
_FIRST_LEAF_RATIO = 0.4
INFORMATION_LOSSES = (0.01, 0.03, 0.1, 0.25)
FLASH_FRACTIONS = (0.85, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2)
#: As in the thesis: clustering comes after the first of three discrete iterations.
_ITERATIONS = 3


@dataclass(frozen=True)
class Variant:
    """One recogniser to train and measure."""

    series: str
    setting: str
    x: float
    steps: Steps
    #: Start and end indices of the clustering steps, to measure their entropy increase.
    clustering: tuple[int, int] | None = None
    #: The flash budget, as a fraction of the unconstrained blob's size.
    flash_fraction: float | None = None
    #: Decode with the Gaussians, even if there are tables.
    gaussians: bool = False
    shortlists: bool = False


def plan_stages(recipe: Steps) -> Iterator[Variant]:
    """Truncate the recipe after each of its stages."""
    is_discrete = False
    for count, step in enumerate(recipe, 1):
        is_discrete |= step.stage == "discretise"
        series = "integer tables" if is_discrete else "float Gaussians"
        yield Variant(series, step.name, count, _add_tuning(recipe[:count]))


def plan_bits(recipe: Steps) -> Iterator[Variant]:
    """Vary the mean number of bits per subvector."""
    continuous, discretize = _split_at_discretization(recipe)
    for bits in BITS:
        step = discretize.with_settings(bits=bits * discretize.resolve_settings()["subvectors"])
        steps = (*continuous, step, *(_REESTIMATE,) * _ITERATIONS)
        yield Variant("tables", f"{bits} bits", bits, _add_tuning(steps))


def plan_discretization(recipe: Steps) -> Iterator[Variant]:
    """Discretize by each rule, after all continuous stages or directly after `genones`."""
    late, discretize = _split_at_discretization(recipe)
    index = next((i for i, step in enumerate(late) if step.stage == "genones"), None)
    if index is None:
        raise InputError("early discretisation requires a recipe with a genones stage")
    prefixes = {
        "late": (*late, _make_step("reestimate", iterations=_ITERATIONS)),
        "early": (*late[:index], late[index].with_settings(iterations=1)),
    }
    for timing, rule, count in product(prefixes, ("mass", "centroid"), range(_ITERATIONS + 1)):
        steps = (*prefixes[timing], discretize.with_settings(rule=rule), *(_REESTIMATE,) * count)
        yield Variant(f"{timing}, {rule}", f"{count} iterations", count, _add_tuning(steps))


def plan_clustering(recipe: Steps) -> Iterator[Variant]:
    """Vary the clustering method and ratio, with the unclustered tables' search settings."""
    continuous, discretize = _split_at_discretization(recipe)
    prefix = _add_tuning((*continuous, discretize, _REESTIMATE))
    pool, merge = partial(_make_step, "pool_rows"), partial(_make_step, "merge_leaves")

    def make_variant(series: str, setting: str, *steps: Step) -> Variant:
        all_steps = (*prefix, *steps, *(_REESTIMATE,) * (_ITERATIONS - 1))
        return Variant(series, setting, 0, all_steps, (len(prefix), len(prefix) + len(steps)))

    yield make_variant(UNCLUSTERED, "ratio 0")
    for kind, ratio in product(("single", "multiple", "related"), RATIOS):
        yield make_variant(f"{kind} pools", f"ratio {ratio}", pool(kind=kind, ratio=ratio))
    for method, ratio in product(("leaves", "leaves2"), LEAF_RATIOS):
        yield make_variant(method, f"ratio {ratio}", merge(method=method, ratio=ratio))
    for series, make_step in (("single pools", pool), ("leaves", merge)):
        for loss in INFORMATION_LOSSES:
            yield make_variant(f"{series}, InfoRet", f"info_lost {loss}", make_step(info_lost=loss))
    for ratio in RATIOS:
        both = merge(ratio=_FIRST_LEAF_RATIO), pool(ratio=ratio)
        setting = f"ratios {_FIRST_LEAF_RATIO}, {ratio}"
        yield make_variant("leaves, then single pools", setting, *both)


def plan_budget(recipe: Steps) -> Iterator[Variant]:
    """Export the recipe's model under decreasing flash budgets, without retraining."""
    _split_at_discretization(recipe)
    steps = _add_tuning(recipe)
    yield Variant("export", "no budget", 1, steps)
    for fraction in FLASH_FRACTIONS:
        yield Variant("export", f"share {fraction}", fraction, steps, flash_fraction=fraction)


def plan_shortlists(recipe: Steps) -> Iterator[Variant]:
    """Decode the recipe's model with and without component shortlists."""
    _split_at_discretization(recipe)
    steps = _add_tuning(recipe)
    for gaussians, lists in product((False, True), repeat=2):
        series = "float Gaussians" if gaussians else "integer tables"
        setting = "lists" if lists else "all"
        yield Variant(series, setting, lists, steps, gaussians=gaussians, shortlists=lists)


_PLANS: dict[str, Callable[[Steps], Iterator[Variant]]] = {
    "stages": plan_stages,
    "bits": plan_bits,
    "discretisation": plan_discretization,
    "clustering": plan_clustering,
    "budget": plan_budget,
    "shortlists": plan_shortlists,
}
EXPERIMENTS = tuple(_PLANS)


def plan_experiments(names: Sequence[str], recipe: Steps) -> dict[str, list[Variant]]:
    """Return the variants of each experiment that is named."""
    if unknown := [repr(name) for name in names if name not in _PLANS]:
        raise InputError(
            f"unknown experiment {', '.join(unknown)}; choose from {', '.join(_PLANS)}"
        )
    return {name: list(plan(recipe)) for name, plan in _PLANS.items() if name in names}


def _split_at_discretization(recipe: Steps) -> tuple[Steps, Step]:
    """Return the continuous steps and the `discretise` step."""
    for index, step in enumerate(recipe):
        if step.stage == "discretise":
            return recipe[:index], step
    raise InputError("this experiment requires a recipe with a discretise stage")


def _make_step(stage: str, **settings: Any) -> Step:
    return Step(stage, stage, settings, {})


_REESTIMATE = _make_step("reestimate_tables", iterations=1)


def _add_tuning(steps: Steps) -> Steps:
    return steps if any(step.stage == "tune" for step in steps) else (*steps, _make_step("tune"))
