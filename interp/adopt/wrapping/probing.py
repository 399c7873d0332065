"""Tries a module on made-up texts, to learn how to call it and whether it can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from interp.adopt.wrapping.calling import CALL_HINT, Call, Convention, conventions
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.readout import LogitReadout, Source, close, find_attention, find_logits
from interp.adopt.wrapping.tracing import Runner, returned
from interp.data.example import Example
from interp.data.vocabulary import Vocabulary
from interp.errors import InterpError, first_line
from interp.models.batching import make_batch
from interp.models.network import Frame
from interp.models.spec import PadSide

LENGTHS = (7, 11, 17, 29)
LONG = 1_201


@dataclass(frozen=True)
class Overrides:
    """What the user states about a module; docs/own-model.md describes each."""

    embedding: str | None = None
    call: Call | None = None
    logits: Source | None = None
    attention: Source | None = None
    pad_to: int = 0
    pad_side: PadSide = "right"
    lift: bool = True


class Probe(NamedTuple):
    ids: Tensor
    embedded: Tensor
    present: Tensor


class Prober:
    def __init__(
        self,
        module: nn.Module,
        embedding: nn.Embedding,
        vocabulary: Vocabulary,
        overrides: Overrides,
        max_tokens: int | None,
    ) -> None:
        self.module, self.embedding, self.vocabulary = module, embedding, vocabulary
        self.overrides = overrides
        self.random = np.random.default_rng(0)
        self.longest = min(max_tokens or LONG, (overrides.pad_to or LONG) - vocabulary.markers)
        lengths = LENGTHS if self.longest > LENGTHS[-1] else np.linspace(2, self.longest, 4)
        self.probes = [self.probe(int(length)) for length in lengths]

    def probe(self, length: int, rows: int = 1) -> Probe:
        """Random words, with the unknown token and the commonest words among them."""
        vocabulary = self.vocabulary
        framing = [vocabulary.pad, vocabulary.start, vocabulary.end]
        words = np.setdiff1d(np.arange(len(vocabulary)), [i for i in framing if i is not None])
        texts = self.random.choice(words, (rows, max(length, 1)))
        common = words[: length // 4]
        texts[0, 1 : 1 + len(common)] = common
        if vocabulary.unknown is not None:
            texts[0, -1] = vocabulary.unknown
        batch = make_batch(
            [*map(Example, texts)], vocabulary, self.overrides.pad_to, self.overrides.pad_side
        )
        ids, frame = batch.tensors(self.embedding.weight.device)
        return Probe(ids, self.embedding.weight[ids], frame.present)

    def connect(self) -> ModuleNetwork:
        """Find a convention under which the module gives logits and attention."""
        call = self.overrides.call
        working, failures = [], []
        for candidate in [call] if call else conventions(self.module):
            runner = Runner(self.module, self.embedding, candidate, self.vocabulary.pad)
            progress = [0]
            try:
                working.append(self._connect(runner, progress))
            except Exception as error:  # The wrong convention can make a module raise anything.
                failures.append((progress[0], error))
        if working:
            return min(working, key=self._attention_on_masked)
        _, furthest = max(failures, key=lambda failure: failure[0])
        if isinstance(furthest, InterpError):
            raise furthest
        raise InterpError(
            f"The module failed on a made-up text ({first_line(furthest)}). If it needs a fixed "
            f"length, pass pad_to. {CALL_HINT}"
        ) from furthest

    def _connect(self, runner: Runner, progress: list[int]) -> ModuleNetwork:
        """`progress` counts the steps passed, so that the most telling failure is reported."""
        plain = [dict(returned(runner.plain(probe.ids, probe.present))) for probe in self.probes]
        progress[0] += 1
        first = self.probes[0]
        if not _same(plain[0], dict(returned(runner.plain(first.ids, first.present)))):
            raise InterpError(
                "The module gives two results for one text, or NaN. It keeps state between calls "
                "or draws random numbers in eval mode; make forward depend on its input alone."
            )
        progress[0] += 1
        self._require_substitution(runner, self.probes)
        traces = [
            runner.trace(probe.embedded.clone().requires_grad_(), probe.present)
            for probe in self.probes
        ]
        logits = find_logits(traces, self.overrides.logits)
        progress[0] += 1
        self._require_complete_gradients(runner, logits)
        progress[0] += 1
        spans = [(probe.present.numel(), int(probe.present.sum())) for probe in self.probes]
        attention = find_attention(traces, spans, logits, self.overrides.attention)
        return ModuleNetwork(
            runner, logits, attention, self.overrides.pad_to, self.overrides.pad_side
        )

    def _require_substitution(self, runner: Runner, probes: Sequence[Probe]) -> None:
        for probe in probes:
            plain = dict(returned(runner.plain(probe.ids, probe.present)))
            try:
                traced = dict(returned(runner.trace(probe.embedded, probe.present).output))
            except (IndexError, RuntimeError):
                traced = {}
            if not _same(plain, traced):
                raise InterpError(
                    "The module reads token ids for more than one embedding and a padding mask, "
                    "so that embedding does not explain its output. If it masks a token that the "
                    "vocabulary does not know as padding, name it with `pad=`."
                )

    def _require_complete_gradients(self, runner: Runner, read: LogitReadout) -> None:
        """Over a short step, the gradient must account for the change in the logits."""
        misses = []
        for probe in self.probes:
            noise = self.random.standard_normal(probe.embedded.shape, dtype=np.float32)
            step = 0.01 * probe.embedded.std() * torch.from_numpy(noise).to(probe.embedded.device)
            ends = [(probe.embedded + sign * step).requires_grad_() for sign in (-1, 1)]
            logits = [read(runner.trace(end, probe.present), 1)[0] for end in ends]
            low, high = (each[-1] - each[0] for each in logits)
            if not high.requires_grad:
                misses.append(np.inf)
                continue
            gradients = torch.autograd.grad(low + high, ends, materialize_grads=True)
            terms = ((gradients[0] + gradients[1]) * step).sum(2)
            rounding = 2e-6 * logits[0].abs().max()
            miss = ((terms.sum() - (high - low)).abs() - rounding) / terms.abs().sum()
            misses.append(miss.nan_to_num(np.inf, np.inf, np.inf).item())
        if np.median(misses) > 0.002:
            raise InterpError(
                "The module's gradient does not add up to the change in its output. Remove "
                "detach(), .data, no_grad() or hard choices between its embedding and its logits."
            )

    def _attention_on_masked(self, network: ModuleNetwork) -> float:
        """Told apart by this: a mask of the right polarity keeps attention off what it marks."""
        call, probe = network.runner.call, self.probes[1]
        if not isinstance(call, Convention) or "mask" not in dict(call.roles).values():
            return 0.0
        marked = probe.present & (torch.arange(probe.ids.shape[1], device=probe.ids.device) % 2 > 0)
        runner = replace(
            network.runner,
            call=lambda module, ids, lengths, mask: call(module, ids, lengths, mask & ~marked),
        )
        try:
            traces = [runner.trace(probe.embedded.clone().requires_grad_(), probe.present)]
            spans = [(probe.present.numel(), int(probe.present.sum()))]
            last = find_attention(traces, spans, network.read_logits, None)
            return round(last(traces[0], *spans[0])[marked[0]].sum().item(), 2)
        except Exception:  # Not every module takes a mask with holes.
            return 0.5

    @torch.no_grad()
    def batch_independent(self, network: ModuleNetwork) -> bool:
        """Sorting routines change their order of equal lengths with the size of the batch."""
        for rows in (2, 24):
            _, embedded, present = self.probe(min(LENGTHS[0], self.longest), rows)
            try:
                together = network.run(embedded, Frame(present))
            except (InterpError, RuntimeError):
                return False
            if not close(together, network.attend(embedded, Frame(present)).logits):
                return False
        return True

    @torch.no_grad()
    def padding_matters(self, network: ModuleNetwork) -> bool:
        if self.vocabulary.pad is None or network.pad_to:
            return False
        probe = self.probes[0]
        ids = nn.functional.pad(probe.ids, (0, 5), value=self.vocabulary.pad)
        try:
            padded = network(ids, Frame(nn.functional.pad(probe.present, (0, 5))))
        except InterpError:
            return False
        return not close(padded.logits, network(probe.ids, Frame(probe.present)).logits)

    @torch.no_grad()
    def reads_padding(self, network: ModuleNetwork) -> bool:
        """Whether another vector in the padding's place changes the output."""
        if self.vocabulary.pad is None:
            return False
        ids, _, present = self.probes[0]
        if not network.pad_to:
            ids = nn.functional.pad(ids, (0, 5), value=self.vocabulary.pad)
            present = nn.functional.pad(present, (0, 5))
        row = self.embedding.weight[self.vocabulary.pad]
        original = row.clone()
        try:
            before = network(ids, Frame(present)).logits
            row += 1
            return not close(network(ids, Frame(present)).logits, before)
        except InterpError:
            return False
        finally:
            row.copy_(original)

    def long_probe(self, network: ModuleNetwork) -> Probe | None:
        """None if the module cannot read so long a text as it is."""
        probe = self.probe(self.longest)
        try:
            network.attend(probe.embedded, Frame(probe.present))
        except (InterpError, RuntimeError):
            return None
        self._require_substitution(network.runner, [probe])
        return probe


def _same(first: dict[str, Tensor], second: dict[str, Tensor]) -> bool:
    return first.keys() == second.keys() and all(close(first[key], second[key]) for key in first)
