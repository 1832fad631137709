"""Phonetic decision trees for state tying, which also cover unseen triphones."""

from dmhmm.trainer.trees.decision_trees import Trees, build_monophone_trees
from dmhmm.trainer.trees.growth import grow_trees
from dmhmm.trainer.trees.questions import cluster_phones
from dmhmm.trainer.trees.statistics import ContextStats

__all__ = ["ContextStats", "Trees", "build_monophone_trees", "cluster_phones", "grow_trees"]
