"""The classifier, its checkpoints, and training, importing and wrapping."""
