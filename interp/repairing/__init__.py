"""Fine-tunes a model until its attention points at the words that drive it."""
