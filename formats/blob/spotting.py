"""The sections of the always-on search: the confidence classifiers and the wake words."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Feature(IntEnum):
    """The classifier's inputs. Each is scaled to a range of a few units."""

    CONSTANT = 0
    PHONE_MEAN_DEFICIT = 1
    FRAME_MEAN_DEFICIT = 2
    TOTAL_DEFICIT = 3
    WORST_PHONE = 4
    SECOND_WORST_PHONE = 5
    WORST_PHONE_MEAN = 6
    WORST_RUN = 7
    SHORT_FRACTION = 8
    SHORT_COUNT = 9
    PAUSE_DEFICIT = 10
    PAUSE_FRAMES = 11
    LONGEST_PHONE = 12
    LOG_PHONE_COUNT = 13
    INVERSE_PHONE_COUNT = 14
    LOG_PHONE_FRAMES = 15
    SPEECH_FRAMES = 16
    SPEECH_MARGIN = 17
    CONTRAST = 18
    LEVEL_SPREAD = 19
    SYLLABLE_BEFORE = 20
    WORD_BEFORE = 21
    SYLLABLE_AFTER = 22
    WORD_AFTER = 23


FEATURE_COUNT = len(Feature)
#: Fraction bits of the features, and of the weights and the logit.
FEATURE_Q, LOGIT_Q = 6, 8
MAX_FEATURE = (1 << 10) - 1
MAX_CLASSIFIER_UNITS = 32
MAX_SPEECH_PENALTY_Q4 = 1023
MAX_ENTRY_BEAM_Q4 = 16383
MAX_DEFICIT_SCALE_Q8 = 4095
MAX_WAKE_WORDS = 256
MAX_WAKE_DELAY_FRAMES = 255
#: Limit on the magnitude of a wake word's offset.
MAX_WAKE_OFFSET_Q8 = 1 << 16


@dataclass(frozen=True, eq=False)
class ConfidenceTables:
    """The background model's settings and the integer classifiers."""

    #: Added to the phone loop's cost for each frame in a speech state.
    speech_penalty_q4: int
    #: Tokens that cost this much more than the background model are pruned.
    entry_beam_q4: int
    #: Converts a difference of state costs to the classifier's units, which suit every model.
    deficit_scale_q8: int
    #: (2, unit, feature) for commands and for wake words. The logit is the sum of unit 0, less the
    #: positive sums of the other units.
    weights: NDArray[np.int16]


class WakeWord(NamedTuple):
    """A wake phrase, the label of its last word, and the offset added to its logit."""

    text: str
    label: int
    offset_q8: int


@dataclass(frozen=True)
class WakeTable:
    """The wake words, whose graph starts at `entry_node`: 0 if the blob has no commands."""

    entry_node: int
    #: Frames from the end of a wake word to its result.
    delay_frames: int
    entries: tuple[WakeWord, ...]


def pack_confidence(tables: ConfidenceTables | None) -> bytes:
    """Serialize the confidence section."""
    if tables is None:
        return b""
    header = [tables.speech_penalty_q4, tables.entry_beam_q4, tables.deficit_scale_q8]
    header.append(tables.weights.shape[1])
    return np.array(header, "<i4").tobytes() + tables.weights.astype("<i2").tobytes()


def unpack_confidence(section: NDArray[np.uint8]) -> ConfidenceTables | None:
    """Deserialize a validated confidence section."""
    if not len(section):
        return None
    penalty, beam, scale, units = section[:16].view("<i4").tolist()
    weights = section[16:].view("<i2").reshape(2, units, FEATURE_COUNT)
    return ConfidenceTables(penalty, beam, scale, weights)


def pack_wake_table(table: WakeTable | None) -> bytes:
    """Serialize the wake-word section."""
    if table is None:
        return b""
    values, text = [table.entry_node, table.delay_frames, len(table.entries)], b""
    for entry in table.entries:
        values += [entry.label, entry.offset_q8, 12 * (len(table.entries) + 1) + len(text)]
        text += entry.text.encode() + b"\0"
    return np.array(values, "<i4").tobytes() + text


def unpack_wake_table(section: NDArray[np.uint8]) -> WakeTable | None:
    """Deserialize a validated wake-word section."""
    if not len(section):
        return None
    entry_node, delay_frames, count = section[:12].view("<i4").tolist()
    rows, data = section[12 : 12 * (count + 1)].view("<i4").reshape(-1, 3), section.tobytes()
    entries = (
        WakeWord(data[start : data.index(0, start)].decode(errors="replace"), label, offset)
        for label, offset, start in rows.tolist()
    )
    return WakeTable(entry_node, delay_frames, tuple(entries))
