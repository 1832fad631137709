"""Beam Viterbi search, traceback, background model, endpointing and confidence."""
