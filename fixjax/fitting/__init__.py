"""Fits the readout: cached examples, cross-validation folds and the training loop."""
