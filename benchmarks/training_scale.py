"""Time and peak memory of training. Each measurement runs in a new process, on an empty cache.

    python -m benchmarks.training_scale an4 CORPORA
    python -m benchmarks.training_scale librispeech CORPORA --jobs 2
    python -m benchmarks.training_scale iteration CORPORA --hours 9 18 36 73

CORPORA holds an4/ and librispeech/. Kernels are compiled beforehand, outside the measurement.
"""

import argparse
import logging
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.clock import get_cpu_seconds
from dmhmm.formats.files import get_cache_directory
from dmhmm.tools.demo import CORPUS as DEMO
from dmhmm.trainer.compress.tables import compute_log_probs
from dmhmm.trainer.model import Table
from dmhmm.trainer.recipes.loading import load_recipe
from dmhmm.trainer.recipes.registry import STAGES
from dmhmm.trainer.store import load_model, save_model
from dmhmm.trainer.train import open_training, read_utterances, train

GENONES, COMPONENTS, STATES = 1000, 32, 12_000
#: Bit allocation depends on the data, so the leaf count only approximates the thesis's 824.
SUBVECTORS, BITS = 12, 71
PARENT = {
    "stages": ["flat_start", "ci_ptm", "cd_ptm", "discretise"],
    "front_end": {"hop_ms": 10.0},
    "data": {"units": "english", "copies": 0},
    "ci_ptm": {"gaussians": COMPONENTS, "iterations": 1, "hours": 1},
    "cd_ptm": {"states": STATES, "min_frames": 1, "iterations": 0},
    "discretise": {"subvectors": SUBVECTORS, "bits": BITS, "hours": 1},
}


@contextmanager
def measure_resources(label):
    wall, cpu = time.monotonic(), get_cpu_seconds()
    yield
    wall, cpu = time.monotonic() - wall, get_cpu_seconds() - cpu
    print(
        f"{label}: {wall:.1f} s, {cpu:.1f} CPU s, peak {get_peak_rss_bytes() / 2**20:.0f} MiB",
        flush=True,
    )


def get_peak_rss_bytes():
    # On Linux, ru_maxrss would include the peak of the process that started this one.
    if (status := Path("/proc/self/status")).exists():
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def compile_kernels(options):
    first = load_recipe(options.recipe)
    steps = [replace(step, selection={"hours": 0.02}) for step in first.steps]
    recipe = replace(
        first, data=replace(first.data, copies=0, retrain_below_hours=0), steps=tuple(steps)
    )
    train([DEMO / "train"], lexicon=DEMO / "lexicon.txt", recipe=recipe, jobs=1)


def train_an4(options):
    etc = options.corpora / "an4" / "etc"
    with measure_resources(f"AN4, recipe {options.recipe}"):
        corpus, lexicon = etc / "an4_train.fileids", etc / "an4.dic"
        model = train([corpus], lexicon=lexicon, recipe=options.recipe, jobs=options.jobs)
    if options.output:
        save_model(model, options.output)


def train_librispeech(options):
    recipe = load_recipe(options.recipe, {"data": {"units": "english", "guess_words": True}})
    with measure_resources(f"LibriSpeech, recipe {options.recipe}"):
        with open_librispeech(options, recipe) as training:
            model = training.run_steps(recipe.steps)
        print(f"{training.data.hours:.1f} hours, without the held-out speakers")
    if options.output:
        save_model(model, options.output)


def open_librispeech(options, recipe):
    utterances = read_utterances([options.corpora / "librispeech"])[:: options.every]
    return open_training(utterances, recipe, jobs=options.jobs)


def build_thesis_model(options):
    """Train phonetically tied tables, and give each of 1,000 genones a copy of its phone's."""
    recipe = load_recipe("quick", PARENT)
    with open_librispeech(options, recipe) as training:
        model = training.run_steps(recipe.steps)
    phones = model.genones
    cuts = np.arange(len(phones)) * (GENONES - len(model.phones) + 1) // len(phones)
    genones = np.unique(cuts + phones, return_inverse=True)[1].astype(np.int32)
    parents = phones[np.unique(genones, return_index=True)[1]]
    rows = (parents[:, None] * COMPONENTS + np.arange(COMPONENTS)).ravel()
    row_indices = np.arange(len(rows), dtype=np.int32)
    tables = tuple(
        Table(
            compute_log_probs(np.exp(table.log_probs[table.rows[rows]])), row_indices, table.columns
        )
        for table in model.discrete.tables
    )
    gaussians = model.gaussians
    model = replace(
        model,
        genones=genones,
        gaussians=replace(
            gaussians, means=gaussians.means[parents], variances=gaussians.variances[parents]
        ),
        discrete=replace(model.discrete, tables=tables),
    )
    leaves = sum(table.log_probs.shape[1] for table in tables)
    print(f"{len(genones)} states, {len(parents)} genones of {COMPONENTS}, {leaves} leaves")
    save_model(model, get_cache_directory() / "thesis.h5", compress=False)


def time_iteration(options, hours):
    model = load_model(get_cache_directory() / "thesis.h5")
    with open_librispeech(options, load_recipe("quick", PARENT)) as training:
        shards, seconds = [], 0.0
        for shard in cycle(training.data.shards):
            if seconds >= hours * 3600:
                break
            shards.append(shard)
            seconds += sum(shard.lengths) * model.analysis.frame_seconds
        repeats = seconds / 3600 / training.data.hours
        with measure_resources(f"{seconds / 3600:.1f} hours (the corpus {repeats:.1f} times)"):
            data = replace(training.data, shards=tuple(shards))
            STAGES["reestimate_tables"](model, data, iterations=1)


def run_in_new_process(task, options, *arguments):
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, configure_logging, [options.verbose]) as pool:
        pool.submit(task, options, *arguments).result()


def configure_logging(verbose):
    logging.basicConfig(format="%(message)s", stream=sys.stderr)
    logging.getLogger("dmhmm").setLevel(logging.DEBUG if verbose else logging.ERROR)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["an4", "librispeech", "iteration"])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--recipe", default="ml", help="for an4 and librispeech (default: ml)")
    parser.add_argument("--output", "-o", type=Path, help="keep their model, to evaluate it")
    parser.add_argument("--hours", type=float, nargs="+", default=[9, 18, 36, 73])
    parser.add_argument("--every", type=int, default=1, help="take every Nth of LibriSpeech")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--verbose", "-v", action="store_true", help="show each stage's time")
    options = parser.parse_args()

    kernels = get_cache_directory().absolute() / "kernels"
    kernels.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as directory:
        (Path(directory) / "kernels").symlink_to(kernels)
        os.environ.update(DMHMM_CACHE=directory, OPENBLAS_NUM_THREADS="1")
        if options.what == "iteration":
            run_in_new_process(build_thesis_model, options)
            for hours in options.hours:
                run_in_new_process(time_iteration, options, hours)
        else:
            run_in_new_process(compile_kernels, options)
            run_in_new_process(train_an4 if options.what == "an4" else train_librispeech, options)


if __name__ == "__main__":
    main()
