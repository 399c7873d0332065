"""The usual ways of doing the product's jobs."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
import torch
from captum.attr import IntegratedGradients
from scipy import stats
from scipy.spatial.distance import jensenshannon
from torch.nn.utils.rnn import pad_sequence

from tests.plain import captum_scores, log_odds, predicted


def captum_loop(plain, inputs, *arguments, call=captum_scores):
    """A call for each input, on torch's threads. By default that is one unpadded text."""
    if plain.rnn.weight_hh_l0.is_cuda:
        plain.rnn.train()  # Keeps cuDNN on; the RNN has no dropout.
    return [call(plain, each, *arguments) for each in inputs]


def _start_worker():
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


@cache
def _workers(count):
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start_worker)


def captum_workers(plain, inputs, *arguments, call=captum_scores):
    """One single-threaded process a core, already running, with the longest inputs first."""
    pool = _workers(torch.get_num_threads())
    order = sorted(range(len(inputs)), key=lambda index: -len(inputs[index]))
    jobs = {index: pool.submit(call, plain, inputs[index], *arguments) for index in order}
    return [jobs[index].result() for index in range(len(inputs))]


def captum_windows(net, windows, means, steps, together):
    """Integrated gradients of each prediction's log-odds, with so many windows in a call."""
    found, device = [], net.rnn.weight_hh_l0.device
    for some in torch.from_numpy(windows).to(device).split(together):
        with torch.no_grad():
            signs = 2.0 * net(some).argmax(1) - 1
        ig = IntegratedGradients(lambda x, sign: sign * net(x).diff()[:, 0])
        start = torch.from_numpy(means).to(device).expand_as(some)
        found.append(ig.attribute(some, start, additional_forward_args=signs, n_steps=steps))
    return torch.cat(found).cpu().numpy()


CAPTUM = {"Captum, threads": captum_loop, "Captum, a worker a core": captum_workers}


def scipy_agreement(attention, scores):
    sizes = np.abs(scores)
    correlations = [
        measure(attention, sizes)[0]
        for measure in (stats.kendalltau, stats.spearmanr, stats.pearsonr)
    ]
    return [*correlations, jensenshannon(attention, sizes) ** 2]


@torch.no_grad()
def leave_one_out(plain, ids, rows=64):
    """All the shortened copies have one length, so they need no padding."""
    ids = torch.from_numpy(ids)
    whole = plain.from_embeddings(plain.words(ids[None]))[0]
    copies = ids.expand(len(ids), -1)[~torch.eye(len(ids), dtype=torch.bool)].view(len(ids), -1)
    logits = torch.cat([plain.from_embeddings(plain.words(part))[0] for part in copies.split(rows)])
    return (log_odds(whole, predicted(whole)) - log_odds(logits, predicted(whole))).numpy()


@torch.no_grad()
def permutation_test(plain, ids, shuffles, random):
    """For a linear head."""
    embedded = plain.words(torch.from_numpy(ids)[None])
    states = []
    with plain.rnn.register_forward_hook(lambda _, __, output: states.append(output[0][0])):
        logits, (attention,) = plain.from_embeddings(embedded)
    p, explained = logits[0].softmax(0).max(0)
    orders = random.permuted(np.tile(np.arange(len(ids)), (shuffles, 1)), axis=1)
    shuffled = [plain.fc(attention[order] @ states[0]) for order in torch.from_numpy(orders)]
    return np.median((torch.stack(shuffled).softmax(1)[:, explained] - p).abs())


def unpacked(plain, ids):
    """The RNN reads the padding, as in much published code."""
    return plain.from_embeddings(plain.words(ids))


def training_epoch(plain, texts, labels, packed, batch_size=32):
    """Shuffled batches."""
    optimiser = torch.optim.Adam(plain.parameters(), 0.003)
    for rows in torch.randperm(len(texts)).split(batch_size):
        ids = pad_sequence([torch.from_numpy(texts[row]) for row in rows], batch_first=True)
        ids = ids.to(labels.device)
        logits = (plain(ids) if packed else unpacked(plain, ids))[0]
        loss = torch.nn.functional.cross_entropy(logits, labels[rows])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return loss.item()
