"""Validation status codes for a blob, an arena or a setting. The firmware returns these values."""

from enum import IntEnum


class StatusCode(IntEnum):
    """A status code with a `description` for error messages."""

    description: str

    def __new__(cls, code: int, description: str = "") -> "StatusCode":
        status = int.__new__(cls, code)
        status._value_, status.description = code, description
        return status

    OK = 0, "success"
    NOT_A_BLOB = 1, "its magic number is not that of a dmhmm blob"
    VERSION = 2, "its format version is not supported by this release"
    TRUNCATED = 3, "it is truncated"
    CHECKSUM = 4, "its checksum does not match"
    SECTIONS = 5, "its sections overlap or are out of bounds"
    SETTING = 6, "a setting is out of range"
    FRONT_END = 7, "its front end is malformed"
    TABLES = 8, "its tables do not match their declared shapes"
    REDIRECT = 9, "a leaf is redirected to a column that does not exist"
    POOL_INDEX = 10, "a pool index refers to a row that does not exist"
    STATES = 11, "its states' genones, weights or transitions are malformed"
    GARBAGE = 12, "its phone loop is malformed"
    GRAPH = 13, "its graph refers to a node, state or word that does not exist"
    GRAPH_CYCLE = 14, "its graph may have a cycle of non-emitting nodes"
    SYMBOLS = 15, "its symbol table is malformed"
    ARENA = 16, "the arena is too small"
    CONFIDENCE = 17, "its confidence classifiers are malformed"
    WAKE_WORDS = 18, "its wake words are malformed"
    INTENTS = 19, "its intent table is malformed"
