"""Numba SIMD kernels for every architecture that a spec describes."""
