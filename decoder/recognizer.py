"""Python interface of the decoder: binds the engine kernels to a blob and an arena."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dmhmm.decoder import engine
from dmhmm.decoder.compiler import size_of
from dmhmm.decoder.interpreter import Interpreter
from dmhmm.decoder.results import Result, join_results
from dmhmm.decoder.samples import convert_to_pcm
from dmhmm.decoder.scoring.dense import DenseScorer, allocate_aligned, get_expanded_size
from dmhmm.decoder.search.confidence import MAX_CONFIDENCE, WordSegment
from dmhmm.decoder.search.external_scores import MAX_COST, search_floats, search_integers
from dmhmm.decoder.search.utterance import CLOCK_MASK
from dmhmm.decoder.validate import validate
from dmhmm.formats.blob.container import format_blob_error, pack_blob, unpack_blob
from dmhmm.formats.blob.contents import STEPS_PER_NAT
from dmhmm.formats.blob.intents import unpack_intent_names
from dmhmm.formats.blob.layout import MAX_BYTES, SETTING_NAMES, SETTING_RANGES, Setting
from dmhmm.formats.blob.status import StatusCode
from dmhmm.formats.errors import InputError, combine_errors

#: Maximum number of utterances that `finish` returns, which bounds the memory of a stream.
MAX_STORED_UTTERANCES = 1000
#: Tables whose dense form exceeds this size are scored in their pooled form.
MAX_EXPANDED_BYTES = 1 << 28
_BLOCK_BYTES = 1 << 17

Method = TypeVar("Method", bound=Callable[..., Any])
BlobSource = str | PathLike[str] | bytes


def read_blob(source: BlobSource) -> bytes:
    """Return the validated bytes of `source`, a path or a buffer. Raise `InputError` if invalid."""
    if isinstance(source, bytes | bytearray | memoryview):
        data, name = bytes(source), "the blob"
    else:
        name = str(source)
        try:
            with Path(source).open("rb") as file:
                data = file.read(min(Path(source).stat().st_size or MAX_BYTES, MAX_BYTES))
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    if status := validate(data, min(len(data), MAX_BYTES)):
        raise format_blob_error(StatusCode(status), name)
    return data


def _with_lock(method: Method) -> Method:
    """Serialize access to the arena, because kernels release the GIL and check no bounds."""

    @wraps(method)
    def call_with_lock(self: "Recognizer", *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **keywords)

    return cast(Method, call_with_lock)


class Recognizer:
    """Decodes int16 samples at `sample_rate`. Calls are serialized: use `copy` for parallelism.

    `reject=False` accepts every utterance. `expand=False` uses the firmware's scorer, which is
    slower, needs less memory and gives identical results. `settings` are passed to `adjust`.
    """

    _borrowed_copies: "list[Recognizer]"

    def __init__(
        self,
        source: BlobSource,
        *,
        reject: bool = True,
        expand: bool = True,
        max_active: int | None = None,
        **settings: float | None,
    ) -> None:
        self._data = read_blob(source)
        self.blob = unpack_blob(self._data)
        if max_active is not None:  # it sizes the arena
            search = replace(self.blob.search, max_active=max_active)
            self.blob = replace(self.blob, search=search)
            self._data = pack_blob(self.blob)
        self.sample_rate = self.blob.front_end.sample_rate
        self.frame_seconds = self.blob.front_end.frame_seconds
        self._intent_names = unpack_intent_names(self.blob.search.intent_table)
        #: The names of the blob's intents, in the order of their C enum.
        self.intents = self._intent_names.intents
        self.arena_bytes: int = engine.get_arena_size(self._data)
        expand = expand and get_expanded_size(self.blob.acoustics) <= MAX_EXPANDED_BYTES
        self._scorer = DenseScorer(self.blob.acoustics) if expand else None
        self._scales = _get_setting_scales(self.frame_seconds)
        self._overrides: dict[Setting, int] = {}
        self._disabled_intents: frozenset[str] = frozenset()
        self._init_arena()
        self.adjust(**(settings if reject else {**settings, "min_confidence": 0.0}))

    def copy(self) -> Self:
        """Return a recognizer with shared tables, the same settings and a new stream."""
        clone = object.__new__(type(self))
        vars(clone).update(vars(self))
        clone._init_arena()
        clone._restore_settings(self._overrides, self._disabled_intents)
        return clone

    def __getstate__(self) -> tuple[Any, ...]:
        """Pickle the blob, the settings and the disabled intents, but not the stream."""
        return self._data, self._scorer is not None, self._overrides, self._disabled_intents

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        data, expand, overrides, disabled_intents = state
        Recognizer.__init__(self, data, expand=expand)
        self._restore_settings(overrides, disabled_intents)

    @_with_lock
    def set_intent_enabled(self, name: str, enabled: bool) -> None:
        """Accept or reject the commands of the intent `name`, also during a stream."""
        for recognizer in self._borrowed_copies:
            recognizer.set_intent_enabled(name, enabled)
        self._interpreter.set_intent_enabled(name, enabled)
        others = self._disabled_intents - {name}
        self._disabled_intents = others if enabled else others | {name}

    def adjust(self, **settings: float | None) -> None:
        """Change settings, also during a stream. A value of None is ignored.

        `language_weight` scales the graph costs. `word_penalty`, `beam` and `garbage_penalty` are
        in nats. `endpoint_seconds` and `give_up_seconds` are the trailing silence that ends a
        complete and an incomplete sentence. `min_confidence` is the rejection threshold, 0 to 1,
        and `wake_threshold` that of wake words. A command must start within `wake_timeout_seconds`.
        """
        changes, errors = {}, []
        for name, value in settings.items():
            if name not in self._scales:
                raise TypeError(f"{name!r} is not a setting; expected {', '.join(self._scales)}")
            setting, scale = self._scales[name]
            low, high = SETTING_RANGES[setting]
            if value is None:
                continue
            if low - 0.5 < value * scale < high + 0.5:
                changes[setting] = round(value * scale)
            else:
                errors.append(f"{name}: {value} is not in [{low / scale:g}, {high / scale:g}]")
        if errors:
            raise combine_errors("A setting is out of range", errors)
        self._apply_settings(changes)

    @property
    def settings(self) -> dict[str, float]:
        """The current settings, keyed by constructor keyword."""
        settings = {}
        for name, (setting, scale) in self._scales.items():
            stored = getattr(self.blob.search, SETTING_NAMES[setting])
            settings[name] = round(self._overrides.get(setting, stored) / scale, 6)
        if not self.blob.search.wake_words:
            del settings["wake_threshold"], settings["wake_timeout_seconds"]
        return settings | {"max_active": self.blob.search.max_active}

    @property
    def frames(self) -> int:
        """The number of frames searched, excluding those skipped as inactive."""
        with self._lock:
            return self._update_counters()[0]

    @property
    def active_states(self) -> int:
        """The number of surviving tokens, summed over all searched frames."""
        with self._lock:
            return self._update_counters()[1]

    def decode(self, samples: ArrayLike) -> Result:
        """Reset the stream and return the accepted words of the recording `samples`."""
        return join_results(self.decode_utterances(samples))

    @_with_lock
    def decode_utterances(self, samples: ArrayLike) -> list[Result]:
        """Reset the stream and return the result of each utterance, also if it is rejected."""
        if self._is_claimed:
            return list(self.listen([samples]))
        self.reset()  # the lock excludes other claims, at far less cost than `listen`
        return self.feed(samples) + self.flush()

    def listen(self, chunks: Iterable[ArrayLike]) -> Iterator[Result]:
        """Reset the stream and yield the result of each utterance in `chunks` at its endpoint."""
        with self.claim_stream() as recognizer:
            for chunk in chunks:
                yield from recognizer.feed(chunk)
            yield from recognizer.flush()

    @contextmanager
    def claim_stream(self) -> Iterator["Recognizer"]:
        """Yield a recognizer with a new stream that no other `listen` or `decode` will use.

        It is this one if that is not claimed, and otherwise a copy that follows its settings.
        """
        with self._lock:
            recognizer = self.copy() if self._is_claimed else self
            if recognizer is not self:
                self._borrowed_copies = [*self._borrowed_copies, recognizer]
            recognizer.reset()
            recognizer._is_claimed = True
        try:
            yield recognizer
        finally:
            with self._lock:
                recognizer._is_claimed = False
                self._borrowed_copies = [r for r in self._borrowed_copies if r is not recognizer]

    def feed(self, chunk: ArrayLike) -> list[Result]:
        """Decode `chunk`, of any length. Return the results of the utterances that end in it."""
        data = convert_to_pcm(chunk)
        results, offset, size = [], 0, len(data)
        self._lock.acquire()  # `with` would be a measurable part of a 10 ms chunk
        try:
            while offset < size:
                block = data[offset : offset + _BLOCK_BYTES]
                offset += 2 * self._feed(block, len(block) >> 1)
                if self._is_ready[0]:
                    results.append(self._read_result())
                    self._store_result(results[-1])
        finally:
            self._lock.release()
        return results

    @_with_lock
    def partial(self) -> Result:
        """Return the best hypothesis so far for the current utterance. It is never rejected."""
        engine.compute_partial_result(self._arena)
        return self._read_result(allow_rejection=False)

    @_with_lock
    def flush(self) -> list[Result]:
        """End the stream and return the result of the unfinished utterance, if any."""
        self._finish()
        self._clear_results()
        return [self._read_result()] if self._is_ready[0] else []

    @_with_lock
    def finish(self) -> Result:
        """End the stream and return its joined results, including those that `feed` returned."""
        if self._dropped_count:
            message = "finish() omits the first %d utterances: keep what feed() returns"
            logging.getLogger("dmhmm").warning(message, self._dropped_count)
        return join_results([*self._results, *self.flush()])

    @_with_lock
    def reset(self) -> None:
        """Discard the current stream and its normalization state."""
        self._reset()
        self._clear_results()

    @_with_lock
    def decode_scores(self, costs: NDArray[np.int16] | NDArray[np.floating]) -> Result:
        """Search (frames, states) `costs` in Q4 nats. Float costs use float arithmetic."""
        states = len(self.blob.acoustics.genones)
        if costs.ndim != 2 or costs.shape[1] != states or costs.size + states >= 1 << 31:
            raise ValueError(f"costs: expected (frames, {states}), size < 2**31, got {costs.shape}")
        is_integer = costs.dtype.kind != "f"
        scores = np.empty((len(costs) + 1, states), np.int16 if is_integer else np.float32)
        np.clip(costs, -MAX_COST, MAX_COST, out=scores[:-1], casting="unsafe")
        if not is_integer and np.isnan(scores[:-1].sum()):
            raise ValueError("costs contains NaN")
        self.reset()
        search = search_integers if is_integer else search_floats
        results, done = [], False
        while not done:
            done = search(self._arena, scores, len(costs))
            results += [self._read_result()] if self._is_ready[0] else []
        self.reset()
        return join_results(results)

    @_with_lock
    def interpret_labels(self, labels: Sequence[int]) -> Result:
        """Return the result of a sentence of the graph's word `labels`, with times of 0.

        It is rejected if it is not a command, such as an out-of-range number, or is disabled.
        """
        return self._interpreter.interpret_labels(labels)

    def _init_arena(self) -> None:
        self._lock = threading.RLock()
        self._is_claimed = False
        self._borrowed_copies = []
        self._arena = allocate_aligned(self.arena_bytes)
        engine.init_arena(self._arena, self.arena_bytes, self._data, len(self._data[:MAX_BYTES]))
        if self._scorer is not None:
            self._workspace = self._scorer.allocate_workspace()
            engine.set_dense_tables(self._arena, self._scorer.tables, self._workspace)
        self._feed = engine.feed_samples.bind_arguments(self._arena)
        self._finish = engine.finish_stream.bind_arguments(self._arena)
        self._reset = engine.reset_stream.bind_arguments(self._arena)
        header = self._arena[: size_of(engine.Engine)].view(engine.Engine.dtype)
        self._stream = header["stream"].reshape(1)
        self._summary = self._stream["result"].reshape(1)
        self._is_ready = self._summary["ready"].data
        self._counters = [self._stream[name].data for name in ("searched_frames", "survivor_total")]
        words = self._arena[header["words_offset"][0] :]
        self._segments = np.frombuffer(words, WordSegment.dtype, len(words) // size_of(WordSegment))
        self._segments = self._segments[["label", "start", "end"]]
        intent_state = self._arena[header["intents_offset"][0] :]
        self._interpreter = Interpreter(intent_state, self._intent_names, self.blob.search.symbols)
        self._results: deque[Result] = deque(maxlen=MAX_STORED_UTTERANCES)
        self._totals = [0, 0]
        self._clear_results()

    @_with_lock
    def _apply_settings(self, settings: dict[Setting, int]) -> None:
        self._overrides = {**self._overrides, **settings}
        for setting, value in settings.items():
            engine.set_setting(self._arena, setting, value)
        for recognizer in self._borrowed_copies:
            recognizer._apply_settings(settings)

    def _restore_settings(self, settings: dict[Setting, int], disabled: frozenset[str]) -> None:
        self._apply_settings(settings)
        for name in disabled:
            self.set_intent_enabled(name, False)

    def _read_result(self, *, allow_rejection: bool = True) -> Result:
        _, count, confidence, rejected, cost, wake_index = self._summary.item()
        segments, rejected = self._segments[:count].tolist(), allow_rejection and rejected
        wake_word = self.blob.search.wake_words[wake_index] if wake_index >= 0 else None
        return self._interpreter.make_result(
            segments, confidence, rejected, self.frame_seconds, cost, wake_word
        )

    def _store_result(self, result: Result) -> None:
        self._dropped_count += len(self._results) == MAX_STORED_UTTERANCES
        self._results.append(result)
        self._update_counters()

    def _clear_results(self) -> None:
        self._results.clear()
        self._dropped_count = 0
        self._update_counters()

    def _update_counters(self) -> list[int]:
        """Accumulate the engine's wrapping counters. Return the (frame, survivor) totals."""
        for i, counter in enumerate(self._counters):
            self._totals[i] += (counter[0] - self._totals[i]) & CLOCK_MASK
        return self._totals


def _get_setting_scales(frame_seconds: float) -> dict[str, tuple[Setting, float]]:
    """Map each keyword to its `Setting` and the factor from the keyword's unit to the blob's."""
    return {
        "language_weight": (Setting.LANGUAGE_WEIGHT_Q4, STEPS_PER_NAT),
        "word_penalty": (Setting.WORD_PENALTY_Q4, STEPS_PER_NAT),
        "beam": (Setting.BEAM_Q4, STEPS_PER_NAT),
        "garbage_penalty": (Setting.GARBAGE_PENALTY_Q4, STEPS_PER_NAT),
        "min_confidence": (Setting.MIN_CONFIDENCE, MAX_CONFIDENCE),
        "endpoint_seconds": (Setting.ENDPOINT_FRAMES, 1 / frame_seconds),
        "give_up_seconds": (Setting.GIVE_UP_FRAMES, 1 / frame_seconds),
        "wake_threshold": (Setting.WAKE_THRESHOLD, MAX_CONFIDENCE),
        "wake_timeout_seconds": (Setting.WAKE_TIMEOUT_FRAMES, 1 / frame_seconds),
    }
