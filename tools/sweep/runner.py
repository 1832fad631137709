"""Trains and measures the variants of a sweep."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dmhmm.decoder import Recognizer
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.corpus import Utterance, read_corpus
from dmhmm.formats.errors import InputError
from dmhmm.formats.language.acceptor import WordAcceptor
from dmhmm.tools.common.outputs import check_output, check_plot_path, write_text
from dmhmm.tools.evaluation import Decoder, evaluate
from dmhmm.tools.sweep.experiments import EXPERIMENTS, Variant, plan_experiments
from dmhmm.tools.sweep.peers import read_peers
from dmhmm.tools.sweep.points import Point, format_csv
from dmhmm.trainer.compress.tables import compute_mean_information
from dmhmm.trainer.evaluation.error_rates import compute_paired_interval, compute_wer_interval
from dmhmm.trainer.export import build_blob, get_discrete_mixtures, search_graph
from dmhmm.trainer.graph import Graph
from dmhmm.trainer.model import Model
from dmhmm.trainer.recipes.loading import Recipe, load_recipe
from dmhmm.trainer.reference import gaussian_decoder
from dmhmm.trainer.train import TrainingPipeline, open_training, read_utterances

log = logging.getLogger("dmhmm")


def sweep(
    corpora: Sequence[str | Path],
    test: Path,
    acceptor: WordAcceptor,
    output: Path,
    *,
    lexicon: str | Path | None = None,
    recipe: str | Path | Recipe = "mixtures",
    experiments: Sequence[str] = EXPERIMENTS,
    peers: Path | None = None,
    allow_pipes: bool = False,
    seed: int = 0,
    jobs: int | None = None,
) -> list[Point]:
    """Train variants of a recipe on `corpora`, and score each on `test` with `acceptor`.

    Writes `output`/sweep.csv after each experiment and `output`/report.html at the end. Variants
    share the checkpoints of their common stages, with each other and with earlier runs.
    """
    check_output(output / "sweep.csv", *corpora, test, peers)
    check_plot_path(output / "report.svg")
    from dmhmm.tools.sweep.report import format_report  # imports matplotlib

    recipe = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    plans = plan_experiments(experiments, recipe.steps)
    peer_points = read_peers(peers) if peers else []
    utterances, problems = read_corpus(test, allow_pipes=allow_pipes)
    if not any(utterance.words for utterance in utterances):
        raise InputError(f"{test}: the test corpus has no transcripts to score against")
    training_set = read_utterances(corpora, allow_pipes=allow_pipes)
    points: list[Point] = []
    with (
        _drop_repeated_warnings(),
        open_training(training_set, recipe, lexicon=lexicon, seed=seed, jobs=jobs) as training,
    ):
        runner = _ExperimentRunner(training, acceptor, utterances, jobs, dict.fromkeys(problems))
        search_graph(training.initial_model, acceptor)  # reports OOV words before training
        metadata = {
            "Trained on": ", ".join(Path(corpus).name for corpus in corpora),
            "Stages": ", ".join(step.name for step in recipe.steps),
            "Seed": str(seed),
            "Scored on": f"{test.name}: {len(utterances)} utterances, "
            f"{sum(len(utterance.words) for utterance in utterances)} words",
        }
        for name, variants in plans.items():
            points += runner.run_experiment(name, variants)
            write_text(output / "sweep.csv", format_csv(points))
    write_text(
        output / "report.html", format_report(points, peer_points, metadata, list(runner.problems))
    )
    for problem in runner.problems:
        log.warning("%s", problem)
    return points


@contextmanager
def _drop_repeated_warnings() -> Iterator[None]:
    """Log each warning once in the block, since every variant is exported for the same words."""
    counts: Counter[str] = Counter()

    def is_new(record: logging.LogRecord) -> bool:
        counts[record.getMessage()] += 1
        return record.levelno < logging.WARNING or counts[record.getMessage()] == 1

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


@dataclass(frozen=True)
class _ExperimentRunner:
    training: TrainingPipeline
    acceptor: WordAcceptor
    utterances: Sequence[Utterance]
    jobs: int | None
    #: Errors in the test corpus, as an ordered set.
    problems: dict[str, None]

    def run_experiment(self, experiment: str, variants: list[Variant]) -> Iterator[Point]:
        baseline = None
        for number, variant in enumerate(variants, 1):
            label = f"{experiment} {number} of {len(variants)}: {variant.series}, {variant.setting}"
            log.info("Sweep, %s", label)
            model = self.training.run_steps(variant.steps)
            if not (built := _build_decoder(model, search_graph(model, self.acceptor), variant)):
                log.info("  no blob fits the budget")
                continue
            decoder, size = built
            evaluation = evaluate(decoder, self.utterances, jobs=self.jobs)
            self.problems.update(dict.fromkeys(evaluation.problems))
            errors = evaluation.words
            assert errors is not None
            baseline = baseline or errors
            log.info("  %s, from %d bytes", errors, size)
            x, entropy_increase = self._measure_clustering(variant)
            yield Point(
                experiment,
                variant.series,
                variant.setting,
                x,
                errors.wer,
                *compute_wer_interval(errors),
                *compute_paired_interval(errors, baseline),
                size_bytes=size,
                integer=isinstance(decoder, Recognizer),
                entropy_increase=entropy_increase,
                active_states=evaluation.active_states,
                xcpurt=evaluation.xcpurt,
            )

    def _measure_clustering(self, variant: Variant) -> tuple[float, float | None]:
        """Return the clustering ratio and entropy increase, or else the variant's own x."""
        if variant.clustering is None:
            return float(variant.x), None
        models = [self.training.run_steps(variant.steps[:end]) for end in variant.clustering]
        entries = [sum(t.log_probs.size for t in get_discrete_mixtures(m).tables) for m in models]
        nats = [compute_mean_information(get_discrete_mixtures(m), m.genones) for m in models]
        return 1 - entries[1] / entries[0], nats[0] - nats[1]


def _build_decoder(model: Model, graph: Graph, variant: Variant) -> tuple[Decoder, int] | None:
    """Return a decoder that rejects nothing, and its size in bytes; None if over budget."""
    if variant.gaussians or model.discrete is None:
        codebook = get_discrete_mixtures(model).codebooks[0] if variant.shortlists else None
        float_decoder = gaussian_decoder(model, graph, shortlists=codebook)
        float_decoder.recognizer.adjust(min_confidence=0.0)
        return float_decoder, float_decoder.size_bytes
    data = pack_blob(build_blob(model, graph, mixture_lists=variant.shortlists))
    if variant.flash_fraction is not None:
        try:
            blob = build_blob(model, graph, max_flash=round(variant.flash_fraction * len(data)))
        except InputError:
            return None
        data = pack_blob(blob)
    return Recognizer(data, reject=False), len(data)
