"""The blob's container: header, sections and settings, with their limits. See docs/blob.md."""

from enum import IntEnum
from typing import Self

import numpy as np

from dmhmm.formats.blob.graph import FIRST_WORD_LABEL, LABEL_MASK, MAX_STATES, TARGET_MASK

MAGIC = int.from_bytes(b"DMHM", "little")
#: A blob declares the lowest version that can represent it, for the sake of older firmware.
FIRST_VERSION, LAYERS_VERSION, VERSION = 1, 2, 3
ALIGNMENT = 4
MAX_BYTES = 1 << 30
MAX_COMPONENTS = 128
MAX_CELLS = TARGET_MASK + 1
#: A genone has one component, or groups of this many, whose pool indices are interleaved.
COMPONENT_GROUP_SIZE = 4


class Header(IntEnum):
    """The indices of the header's 32-bit words. The CRC covers all bytes after it."""

    MAGIC = 0
    VERSION = 1
    SIZE = 2
    CRC = 3
    #: The offset and the size of each section.
    SECTIONS = 4


class _NamedIndex(IntEnum):
    """An index declared as (index, name in JSON and error messages[, minimum, maximum])."""

    external_name: str
    limits: tuple[int, ...]

    def __new__(cls, index: int, external_name: str = "", *limits: int) -> Self:
        member = int.__new__(cls, index)
        member._value_, member.external_name, member.limits = index, external_name, limits
        return member


class Section(_NamedIndex):
    """The section indices, in file order."""

    SETTINGS = 0, "settings"
    FRONT_END = 1, "front_end"
    SUBVECTORS = 2, "subvectors"
    REDIRECTS = 3, "redirects"
    TABLES = 4, "tables"
    POOL_INDEX = 5, "pool_index"
    MIXTURE_LISTS = 6, "mixture_lists"
    GENONES = 7, "genones"
    WEIGHTS = 8, "weights"
    TRANSITIONS = 9, "transitions"
    GARBAGE = 10, "garbage"
    GRAPH = 11, "graph"
    SYMBOL_INDEX = 12, "symbol_index"
    SYMBOLS = 13, "symbols"
    CONFIDENCE = 14, "confidence"
    WAKE_WORDS = 15, "wake_words"
    INTENTS = 16, "intents"


class Setting(_NamedIndex):
    """The indices of the int32 settings. Those from `CLOSED` to `SYMBOLS` are not adjustable."""

    LANGUAGE_WEIGHT_Q4 = 0, "language_weight_q4", 0, 1023
    WORD_PENALTY_Q4 = 1, "word_penalty_q4", -8191, 8191
    BEAM_Q4 = 2, "beam_q4", 1, 16383
    MAX_ACTIVE = 3, "max_active", 16, 16384
    GARBAGE_PENALTY_Q4 = 4, "garbage_penalty_q4", 0, 8191
    MIN_CONFIDENCE = 5, "min_confidence", 0, 255
    ENDPOINT_FRAMES = 6, "endpoint_frames", 1, 65535
    GIVE_UP_FRAMES = 7, "give_up_frames", 1, 65535
    CLOSED = 8, "closed", 0, 1
    SILENCE_STATES = 9, "silence_states", 0, MAX_STATES
    STATES = 10, "states", 1, MAX_STATES
    GENONES = 11, "genones", 1, MAX_STATES
    COMPONENTS = 12, "components", 1, MAX_COMPONENTS
    INDEX_BYTES = 13, "index_bytes", 0, 2
    GARBAGE_PHONES = 14, "garbage_phones", 0, 256
    GARBAGE_POSITIONS = 15, "garbage_positions", 0, 32
    EMITTING_NODES = 16, "emitting_nodes", 0, MAX_CELLS
    NON_EMITTING_NODES = 17, "frameless_nodes", 1, MAX_CELLS
    SYMBOLS = 18, "symbols", 0, LABEL_MASK + 1 - FIRST_WORD_LABEL
    WAKE_THRESHOLD = 19, "wake_threshold", 0, 255
    WAKE_TIMEOUT_FRAMES = 20, "wake_timeout_frames", 0, 65535


SECTION_COUNT = len(Section)
SETTING_COUNT = len(Setting)
#: The counts in versions 1 and 2. The sections that they lack are empty, and the settings are 0.
BASE_SECTION_COUNT = Section.SYMBOLS + 1
BASE_SETTING_COUNT = Setting.SYMBOLS + 1
CRC_START = 4 * Header.SECTIONS
BASE_HEADER_BYTES = CRC_START + 8 * BASE_SECTION_COUNT
HEADER_BYTES = CRC_START + 8 * SECTION_COUNT

SETTING_NAMES = {setting: setting.external_name for setting in Setting}
SETTING_RANGES = {setting: setting.limits for setting in Setting}
SETTING_MINIMA, SETTING_MAXIMA = np.array(list(SETTING_RANGES.values()), np.int32).T.copy()

#: A record of the subvectors section: the shapes of one redirection map and its table.
SUBVECTOR_DTYPE = np.dtype([("leaves", "<u2"), ("columns", "<u2"), ("rows", "<i4")])
