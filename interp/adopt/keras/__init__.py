"""Keras 3 models on the torch back end. Only `module.py` and `rnns.py` import Keras at once."""
