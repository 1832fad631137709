"""The clip and the expected outcome of the self-test that a board can run."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dmhmm.decoder import Recognizer
from dmhmm.decoder.search.confidence import MAX_CONFIDENCE
from dmhmm.decoder.search.utterance import CLOCK_MASK
from dmhmm.formats.audio import read_audio
from dmhmm.formats.blob.contents import STEPS_PER_NAT
from dmhmm.formats.errors import InputError
from dmhmm.tools.firmware.literals import format_c_array, format_c_string

#: Synthetic commands with pauses between them.
SYNTHETIC_SPEECH = Path(__file__).parent.parent / "data/demo/test/annie.opus"
#: Start and end, in seconds, of "start the timer" in it.
_DEFAULT_CLIP_SPAN = 3.95, 5.5
_MAX_CLIP_SECONDS = 30


def make_self_test_values(data: bytes, clip_path: str | Path | None) -> dict[str, object]:
    """Decode the clip, by default a synthetic one, and return the values of `self_test.c`."""
    recognizer = Recognizer(data)
    clip = _read_clip(clip_path, recognizer.sample_rate)
    results = list(recognizer.listen([clip]))
    if clip_path is not None and not any(result.words for result in results):
        raise InputError(f"{clip_path}: the blob accepts no wake word or command in this clip")
    rows = [
        (
            format_c_string(result.text),
            round(result.confidence * MAX_CONFIDENCE),
            int(result.rejected),
            round(result.cost * STEPS_PER_NAT),
        )
        for result in results
    ]
    rows.append(('""', 0, 0, 0))  # C has no empty arrays
    return {
        "self_test_samples": format_c_array(clip.tolist()),
        "self_test_sample_count": len(clip),
        "self_test_results": ",\n".join("    {{{}, {}, {}, {}}}".format(*row) for row in rows),
        "self_test_result_count": len(results),
        "self_test_text_bytes": 1 + max((len(r.text.encode()) for r in results), default=0),
        "self_test_token_count": recognizer.active_states & CLOCK_MASK,
    }


def _read_clip(path: str | Path | None, sample_rate: int) -> NDArray[np.int16]:
    if path is None:
        start, end = _DEFAULT_CLIP_SPAN
        return read_audio(SYNTHETIC_SPEECH, sample_rate, start=start, end=end)
    clip = read_audio(path, sample_rate)
    if (seconds := len(clip) / sample_rate) > _MAX_CLIP_SECONDS:
        raise InputError(
            f"{path}: duration {seconds:.1f} s exceeds the self-test's {_MAX_CLIP_SECONDS} s; "
            f"each second takes {2 * sample_rate} bytes of flash"
        )
    return clip
