"""Cold starts of the cepstral mean normalizer within long utterances.

A command ends before the normalizer converges; read speech alone would train only its steady state.
"""

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.dataset.shards import ShardData

_MIN_UTTERANCE_SECONDS = 5.0
#: A reset is at the lowest-energy frame within this interval after the previous reset.
_MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS = 0.6, 1.35
#: One utterance in this many has no resets.
_UNSPLIT_PERIOD = 4


def split_at_normalizer_resets(speech: ShardData, frame_seconds: float) -> NDArray[np.int32]:
    """Return the length in frames of each segment between normalizer resets."""
    min_interval, max_interval = (
        round(time / frame_seconds) for time in (_MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS)
    )
    starts = [0]
    for index, end in enumerate(np.cumsum(speech.lengths)):
        if (
            index % _UNSPLIT_PERIOD
            and speech.lengths[index] * frame_seconds > _MIN_UTTERANCE_SECONDS
        ):
            while end - starts[-1] > max_interval + min_interval:
                levels = speech.raw_cepstra[
                    starts[-1] + min_interval : starts[-1] + max_interval, 0
                ]
                starts.append(starts[-1] + min_interval + int(levels.argmin()))
        starts.append(int(end))
    return np.diff(starts).astype(np.int32)
