"""Defaults of the public functions, here so that the command line's help needs no torch."""

from typing import Final

EXPLAIN_METHODS = ("attention", "ig")
ANALYZE_METHODS = ("attention", "ig", "grad-x-input", "loo", "random")
SAMPLE: Final = "auto"
ENCODING = "utf-8"
PLANTED_TEXTS = 5_000
PLANTED_EPOCHS = (1, 4)  # The second is tried if the first is too few.
SHORTCUT: Final = "token"
BENCH_ARCH = "bilstm-dot"
BENCH_BATCHES, BENCH_LENGTHS = (1, 8, 32, 64), (32, 256)
BENCH_CONTENDERS = ("packed",)
REPAIR_ROUNDS = 5
