"""Gradient training of the tables (HMM-Net) and of the front end's TDNN layers.

Every objective is maximized, so the optimizers add their updates to the parameters.
"""
