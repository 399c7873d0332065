"""Seaborn figures, in one theme."""
