"""Batch decoding of audio files of any length, with warnings for narrowband audio."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dmhmm.decoder import Recognizer, Result, join_results
from dmhmm.formats.audio import read_audio_info, stream_audio
from dmhmm.formats.bandwidth import get_bandwidth_warning
from dmhmm.formats.errors import InputError
from dmhmm.tools.common.batch import run_batch
from dmhmm.tools.common.result_formats import DecodedRecording

if TYPE_CHECKING:
    from dmhmm.decoder.nbest import NBestDecoder

_log = logging.getLogger("dmhmm")

#: Detecting upsampled audio costs more than decoding it, so only a sample of a batch is checked.
MAX_SPECTRUM_CHECKS = 16
MAX_WARNINGS = 5


def decode_files(
    recognizer: Recognizer, paths: Sequence[str | Path], *, jobs: int | None = None
) -> Iterator[Result | InputError]:
    """Yield each file's joined result, or its InputError, in the order of `paths`."""
    outputs = decode_recordings(recognizer, paths, jobs=jobs)
    return (output if isinstance(output, InputError) else output.result for output in outputs)


def decode_recordings(
    recognizer: Recognizer,
    paths: Sequence[str | Path],
    *,
    nbest: int | None = None,
    jobs: int | None = None,
) -> Iterator[DecodedRecording | InputError]:
    """Like `decode_files`, with each utterance's result and up to `nbest` hypotheses."""
    log_bandwidth_warnings(paths, recognizer.sample_rate, jobs=jobs)
    if nbest is None:
        return run_batch(_decode_recording, paths, create_state=recognizer.copy, jobs=jobs)
    from dmhmm.decoder.nbest import NBestDecoder

    decoder = NBestDecoder(recognizer, nbest)
    return run_batch(_decode_recording_nbest, paths, create_state=decoder.copy, jobs=jobs)


def log_bandwidth_warnings(
    paths: Iterable[str | Path], sample_rate: int, *, jobs: int | None = None
) -> None:
    """Check every file's sample rate, and the spectra of MAX_SPECTRUM_CHECKS evenly spaced ones."""
    files = list(dict.fromkeys(paths))
    stride = -(-len(files) // MAX_SPECTRUM_CHECKS)

    def check_bandwidth(_: None, index: int) -> str | None:
        needs_check = index % stride == 0 or read_audio_info(files[index]).rate < sample_rate
        return get_bandwidth_warning(files[index], sample_rate) if needs_check else None

    checks = run_batch(check_bandwidth, range(len(files)), create_state=lambda: None, jobs=jobs)
    # Read errors are reported later, by decoding.
    warnings = [warning for warning in checks if isinstance(warning, str)]
    for warning in warnings[:MAX_WARNINGS]:
        _log.warning("%s", warning)
    if len(warnings) > MAX_WARNINGS:
        _log.warning("at least %d more files are narrowband", len(warnings) - MAX_WARNINGS)


def _decode_recording(recognizer: Recognizer, path: str | Path) -> DecodedRecording:
    utterances = list(recognizer.listen(stream_audio(path, recognizer.sample_rate)))
    return DecodedRecording(join_results(utterances), utterances)


def _decode_recording_nbest(decoder: "NBestDecoder", path: str | Path) -> DecodedRecording:
    lists = decoder.decode_utterances(stream_audio(path, decoder.recognizer.sample_rate))
    joined = decoder.join_lists(lists)
    utterances, hypotheses = [item.result for item in lists], [item.hypotheses for item in lists]
    return DecodedRecording(joined.result, utterances, joined.hypotheses, hypotheses)
