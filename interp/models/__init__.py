"""What a model is: its spec, layers and task, and its checkpoint."""
