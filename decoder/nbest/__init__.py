"""N-best results, from a second pass over each utterance. It runs on the host only."""

from dmhmm.decoder.nbest.decoding import Hypothesis, NBestDecoder, NBestList

__all__ = ["Hypothesis", "NBestDecoder", "NBestList"]
