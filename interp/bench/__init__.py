"""Benchmark results: their table, figures and page."""
