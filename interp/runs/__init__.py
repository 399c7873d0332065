"""Runs methods and measures over texts, and keeps the run folder."""
