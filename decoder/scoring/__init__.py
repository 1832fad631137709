"""State costs from a frame's leaves. The dense and pooled scorers give identical results."""

from dmhmm.decoder.scoring.dense import DenseScorer

__all__ = ["DenseScorer"]
