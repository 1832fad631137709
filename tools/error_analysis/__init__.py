"""Alignments, confusions and results by group, and their tables, plots and HTML report."""
