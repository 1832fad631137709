"""Assemble the front end, tables and graph into a blob, within an optional flash budget."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dmhmm.formats.blob import pack_blob, section_sizes
from dmhmm.formats.blob.contents import Blob
from dmhmm.formats.errors import InputError
from dmhmm.formats.language.acceptor import WordAcceptor
from dmhmm.formats.lexicon import Lexicon
from dmhmm.trainer.bundled import BUNDLED_MODELS, ENGLISH
from dmhmm.trainer.compress import budget, shortlists
from dmhmm.trainer.compress.pools import pool_rows
from dmhmm.trainer.export.confusions import is_free_form, report_confusable_commands
from dmhmm.trainer.export.decoys import find_decoys
from dmhmm.trainer.export.quantization import quantize_tables
from dmhmm.trainer.export.search import WAKE_TIMEOUT_SECONDS, build_search, convert_wake_settings
from dmhmm.trainer.export.selection import select_states
from dmhmm.trainer.export.wake_words import parse_wake_words, report_weak_wake_words
from dmhmm.trainer.frontend import quantize_front_end
from dmhmm.trainer.graph import Graph, compile_graph
from dmhmm.trainer.graph.wake import WakeGraph, append_wake_words
from dmhmm.trainer.model import DiscreteMixtures, Model
from dmhmm.trainer.pronunciation.lookup import look_up_pronunciations
from dmhmm.trainer.store import load_model

#: Margin for section padding, so that the first attempt at a budget usually fits.
_PADDING = 16
#: A large vocabulary gets one row per this many components, if that exceeds `export_rows`.
_COMPONENTS_PER_ROW = 14
#: A network's rows differ only in the mean of one feature, so more than this many add nothing.
_MAX_NETWORK_ROWS = 24
#: With fewer rows or columns than this in the mean table, the error rate rises steeply.
_MIN_TABLE_SIDE = 4
#: The layers of `english` cannot shrink, and its tables need this fraction of their default size.
_MIN_TABLE_FRACTION = 0.3
#: The default flash budget of a blob with no commands, if the model can meet it.
_WAKE_ONLY_BYTES = 128 * 1024

_log = logging.getLogger("dmhmm")


def export(
    model: Model,
    acceptor: WordAcceptor | None,
    *,
    lexicon: Lexicon | None = None,
    max_flash: int | None = None,
    mixture_lists: bool = False,
    wake_words: Sequence[str] = (),
    wake_threshold: float | None = None,
    wake_timeout: float = WAKE_TIMEOUT_SECONDS,
) -> Blob:
    """Return a blob for the sentences of `acceptor` that packs into at most `max_flash` bytes.

    `lexicon` extends and overrides the model's pronunciations. See `select_model` for the fallback.
    With `wake_words`, a command must start within `wake_timeout` seconds of one, and `acceptor` may
    be None. `wake_threshold` is from 0 to 1; the default, 0.5, is each wake word's calibrated one.
    """
    frame_seconds = model.analysis.frame_seconds
    settings = convert_wake_settings(wake_threshold, wake_timeout, frame_seconds)
    task = _look_up_task(model, acceptor, wake_words, lexicon)
    builder, max_flash = _select_builder(model, task, max_flash, mixture_lists)
    blob = builder.build_within_budget(max_flash)
    side = np.mean([min(table.shape) for table in blob.acoustics.tables])
    if side < _MIN_TABLE_SIDE and (max_flash or builder.discrete.export_bytes):
        _log.warning(
            "the tables average %.1f rows or columns, so expect many errors: raise the budget", side
        )
    if builder.graph.closed and not builder.model.garbage.size:
        _log.warning(
            "the model has no phone loop, so any sound may be accepted as a command: "
            "for rejection, train with another recipe, or with --from english"
        )
    if acceptor and acceptor.closed:
        report_confusable_commands(builder.model, acceptor, task.lexicon)
    if isinstance(builder.graph, WakeGraph) and (confidence := builder.discrete.confidence):
        report_weak_wake_words(builder.graph, confidence, builder.model.common_words)
        blob = replace(blob, search=replace(blob.search, **settings))
    return blob


def select_model(
    model: Model,
    acceptor: WordAcceptor | None,
    *,
    lexicon: Lexicon | None = None,
    max_flash: int | None = None,
    wake_words: Sequence[str] = (),
) -> tuple[Model, Graph]:
    """Return `model` and its graph. For `english`, the largest bundled model within `max_flash`."""
    task = _look_up_task(model, acceptor, wake_words, lexicon)
    builder, _ = _select_builder(model, task, max_flash, lists=False)
    return builder.model, builder.graph


def search_graph(model: Model, acceptor: WordAcceptor, *, lexicon: Lexicon | None = None) -> Graph:
    """Compile the decoding graph of `acceptor`, reusable with other tables and settings."""
    return _compile_task(model, _look_up_task(model, acceptor, (), lexicon))


def build_blob(
    model: Model, graph: Graph, *, max_flash: int | None = None, mixture_lists: bool = False
) -> Blob:
    """Return a blob of `model` and its compiled `graph`, of at most `max_flash` bytes."""
    return _BlobBuilder(model, graph, mixture_lists).build_within_budget(max_flash)


def get_discrete_mixtures(model: Model) -> DiscreteMixtures:
    """Return `model.discrete`, or raise InputError if it is None."""
    if model.discrete is None:
        raise InputError("the model has no tables: train it with the `discretise` stage")
    return model.discrete


class _BlobBuilder:
    """Holds the parts of a blob that do not depend on the flash budget."""

    def __init__(self, model: Model, graph: Graph, mixture_lists: bool) -> None:
        self.model, self.graph, self._mixture_lists = model, graph, mixture_lists
        selection = select_states(model, graph)
        self.discrete = discrete = selection.subset_mixtures(get_discrete_mixtures(model))
        self._genones = selection.genones
        self._self_loop_probs = model.self_loop_probs[selection.model_states]
        self._front_end = quantize_front_end(model.analysis, model.transform, discrete.codebooks)
        self._search = build_search(selection, discrete, self._front_end)
        rows = len(discrete.tables[0].rows) // _COMPONENTS_PER_ROW
        rows = min(rows, _MAX_NETWORK_ROWS) if model.transform.network else rows
        rows = max(rows, discrete.export_rows)
        pooled = discrete.export_rows and rows < max(len(t.log_probs) for t in discrete.tables)
        #: The pool size when there is no budget. None keeps all rows.
        self._default_rows = rows if pooled else None

    @cached_property
    def _full_sizes(self) -> dict[str, int]:
        """The section sizes in bytes before any clustering."""
        return section_sizes(pack_blob(self._assemble_blob(self.discrete)))

    def count_min_bytes(self) -> int:
        """Return the size of the blob with the smallest possible tables, to within its padding."""
        size = sum(self._full_sizes.values()) - budget.count_mixture_bytes(self.discrete)
        return size - self._full_sizes["mixture_lists"] + budget.smallest_bytes(self.discrete)

    def count_required_bytes(self) -> int:
        """Return the default blob's size with its tables cut to _MIN_TABLE_FRACTION."""
        # Pooling's result has a known shape, so truncated tables give its size with no clustering.
        tables = [
            replace(t, log_probs=t.log_probs[: self._default_rows]) for t in self.discrete.tables
        ]
        size = sum(self._full_sizes.values()) - self._full_sizes["mixture_lists"]
        size -= budget.count_mixture_bytes(self.discrete)
        size += budget.count_mixture_bytes(replace(self.discrete, tables=tuple(tables)))
        return round(size - (1 - _MIN_TABLE_FRACTION) * sum(t.log_probs.size for t in tables))

    def build_within_budget(self, max_flash: int | None) -> Blob:
        """Return the blob, shrunk to `max_flash` bytes or else to the model's default size."""
        discrete = self.discrete
        if (max_flash := discrete.export_bytes if max_flash is None else max_flash) is not None:
            discrete = self._shrink_mixtures(max_flash)
        elif self._default_rows:
            discrete, _ = pool_rows(discrete, self._genones, rows=self._default_rows)
        return self._assemble_blob(discrete)

    def _assemble_blob(self, discrete: DiscreteMixtures) -> Blob:
        acoustics = quantize_tables(discrete, self._genones, self._self_loop_probs)
        if self._mixture_lists:
            lists = shortlists.mixture_lists(discrete, self._genones)
            acoustics = replace(acoustics, mixture_lists=lists)
        return Blob(self._front_end, acoustics, self._search)

    def _shrink_mixtures(self, max_flash: int) -> DiscreteMixtures:
        shrunk, size = self.discrete, sum(self._full_sizes.values())
        min_bytes, max_bytes = budget.smallest_bytes(shrunk), budget.count_mixture_bytes(shrunk)
        # Padding and mixture lists change with the tables, so each attempt is measured.
        while size > max_flash:
            if max_bytes <= min_bytes:
                raise InputError(
                    f"nothing fits in {max_flash:,} bytes: the smallest blob for these words takes "
                    f"{size:,} bytes, so allow at least {math.ceil(size / 1024)}K (and more for "
                    "good accuracy), or use fewer words"
                )
            max_bytes = max(max_bytes - (size - max_flash) - _PADDING, min_bytes)
            shrunk = budget.shrink(self.discrete, self._genones, max_bytes=max_bytes)
            size = len(pack_blob(self._assemble_blob(shrunk)))
        return shrunk


class _Task(NamedTuple):
    """What to recognize, with its pronunciations, which all the bundled models share."""

    acceptor: WordAcceptor | None
    wake_phrases: list[tuple[str, ...]]
    lexicon: Lexicon


def _look_up_task(
    model: Model, acceptor: WordAcceptor | None, wake_words: Sequence[str], lexicon: Lexicon | None
) -> _Task:
    phrases = parse_wake_words(wake_words)
    if acceptor is None and not phrases:
        raise InputError("there is nothing to recognise: give commands, a wake word, or both")
    if phrases and acceptor and not acceptor.closed:
        raise InputError("a wake word needs a grammar or a phrase list, not a language model")
    if phrases and not get_discrete_mixtures(model).confidence:
        raise InputError("wake words need a model trained with the `confidence` stage: train again")
    entries: Lexicon = {}
    if phrases:
        words = [word for phrase in phrases for word in phrase]
        entries = look_up_pronunciations(model, words, lexicon=lexicon)
    if acceptor:
        skip = not acceptor.closed
        entries |= look_up_pronunciations(model, acceptor, lexicon=lexicon, skip_unknown=skip)
    return _Task(acceptor, phrases, entries)


def _compile_task(model: Model, task: _Task) -> Graph:
    phones, trees, graph = model.phones, model.trees, None
    if task.acceptor:
        rejects = task.acceptor.closed and model.discrete and model.discrete.confidence
        graph = compile_graph(
            task.acceptor,
            task.lexicon,
            phones=phones,
            trees=trees,
            common_words=model.common_words,
            decoys=find_decoys(model, task.lexicon) if rejects else None,
        )
        graph = replace(graph, is_free_form=graph.closed and is_free_form(task.acceptor))
    if graph and not task.wake_phrases:
        return graph
    return append_wake_words(graph, task.wake_phrases, task.lexicon, phones=phones, trees=trees)


def _select_builder(
    model: Model, task: _Task, max_flash: int | None, lists: bool
) -> tuple[_BlobBuilder, int | None]:
    """Return the builder of the model to use, and the flash budget, which may be the default."""
    builders = [_BlobBuilder(model, _compile_task(model, task), lists)]
    limit = max_flash if max_flash is not None or task.acceptor else _WAKE_ONLY_BYTES
    if limit is None:
        return builders[0], None
    for name in list(BUNDLED_MODELS)[1:] if model.bundled_name == ENGLISH else ():
        if builders[-1].count_required_bytes() <= limit:
            break
        smaller = load_model(name)
        if task.wake_phrases and not get_discrete_mixtures(smaller).confidence:
            continue
        builders.append(_BlobBuilder(smaller, _compile_task(smaller, task), lists))
    # A smaller model can have a larger graph. If none fits, the error states the true minimum.
    fitting = [builder for builder in builders if builder.count_min_bytes() <= limit]
    selected = min(fitting, key=_BlobBuilder.count_required_bytes, default=None)
    if selected is None and max_flash is None:
        return builders[0], None
    selected = selected or min(builders, key=_BlobBuilder.count_min_bytes)
    if selected is not builders[0] and fitting and max_flash is not None:
        message = "%s needs %s bytes for these words, so the less accurate %s is used"
        required = f"{builders[0].count_required_bytes():,}"
        _log.warning(message, ENGLISH, required, selected.model.bundled_name)
    return selected, limit
