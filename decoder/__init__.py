"""Integer-only decoder: int16 samples to words, in one fixed-size arena."""

from dmhmm.decoder.recognizer import Recognizer, read_blob
from dmhmm.decoder.results import Result, Word, join_results

__all__ = ["Recognizer", "Result", "Word", "join_results", "read_blob"]
