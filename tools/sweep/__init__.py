"""The thesis's experiments, rerun on any corpus, as CSV and as a report with plots."""

from dmhmm.tools.sweep.experiments import EXPERIMENTS
from dmhmm.tools.sweep.points import Point, find_pareto_front
from dmhmm.tools.sweep.runner import sweep

__all__ = ["EXPERIMENTS", "Point", "find_pareto_front", "sweep"]
