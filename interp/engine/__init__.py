"""Quadrature, and the two back ends that evaluate a model."""
