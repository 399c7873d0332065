"""Compares the product with modules drawn at random.

`python -m tests.composed 2000` tries so many.
"""

import copy
import sys
import warnings
from collections import Counter

import numpy as np
import torch
from torch.nn import functional as F

import interp
from tests.composed_modules import BATCH, EXAMPLES, WORDS, drawn


def truth(module, row):
    """Logits, and the attention on each word."""
    ids, module.is_asked = torch.from_numpy(row)[None], True
    logits = module.logits(ids)[0].detach()
    on_words = torch.zeros(len(row) + 1).index_add(0, module.positions[0] + 1, module.weights[0])
    module.is_asked = False
    return F.pad(logits, (int(len(logits) == 1), 0)).numpy(), on_words[1:].detach().numpy()


def integrated_gradients(module, row, explained, nodes):
    """By the midpoint rule in float64, from zero vectors."""
    module = copy.deepcopy(module).double()
    alphas = (torch.arange(nodes, dtype=torch.float64) + 0.5) / nodes
    module.points = alphas[:, None].repeat(1, len(row)).requires_grad_()
    logits = module.logits(torch.from_numpy(row).expand(nodes, -1))
    logits = F.pad(logits, (int(logits.shape[1] == 1), 0))
    others = logits[:, torch.arange(logits.shape[1]) != explained].logsumexp(1)
    (gradient,) = torch.autograd.grad((logits[:, explained] - others).sum(), module.points)
    return gradient.mean(0).numpy()


def outcome(seed):
    """ "right", "refused: why", "not converged", or "WRONG: what"."""
    module, rows = drawn(seed)
    options = {"vocab": WORDS, "tokenizer": str.split, "pad_to": 0}
    if example := EXAMPLES.get(module.parts["call"]):
        options["example"] = example((BATCH != 0).sum(1))
    try:
        model = interp.wrap(module, **options)
        with warnings.catch_warnings(action="ignore"):
            results = interp.explain(
                model, [[WORDS[at] for at in row] for row in rows], baseline="zero"
            )
    except interp.InterpError as refusal:
        return f"refused: {refusal}"
    for row, result in zip(rows, results, strict=True):
        logits, attention = truth(module, row)
        if np.abs(result.logits - logits).max() > 1e-3:
            return f"WRONG: logits on {len(row)} tokens"
        if np.abs(result.scores["attention"] - attention).sum() > 1e-3:
            return f"WRONG: attention on {len(row)} tokens"
        module.ids = module.positions = module.weights = None  # They cannot be copied.
        for nodes in (128, 2_048, 400_000 // len(row)):
            expected = integrated_gradients(module, row, result.explained, nodes)
            error = np.abs(result.scores["ig"] - expected).sum() / (np.abs(expected).sum() + 1e-4)
            if error < 0.01:
                break
        else:
            is_flagged = not result.convergence.converged
            return (
                "not converged" if is_flagged else f"WRONG: IG by {error:.2%} on {len(row)} tokens"
            )
    return "right"


if __name__ == "__main__":
    counts = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        found = outcome(seed)
        counts[found.partition(":")[0]] += 1
        if found != "right":
            print(seed, found, {k: v for k, v in drawn(seed)[0].parts.items() if v}, flush=True)
    print(dict(counts))
