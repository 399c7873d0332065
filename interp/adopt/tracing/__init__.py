"""Watches a call of any torch module: its tensors, its lookups, and where each token went."""
