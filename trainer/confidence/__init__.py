"""Trains the confidence classifiers on the hypotheses of the decoder for held-out speech."""
