"""Tries a way of calling a module on made-up texts, up to its logits and attention."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from interp.adopt.wrapping.attention_search import Seen, find_attention
from interp.adopt.wrapping.logits import LogitReadout, find_logits
from interp.adopt.wrapping.module_network import ModuleNetwork
from interp.adopt.wrapping.probes import Probes
from interp.adopt.wrapping.runner import Host, Rows, Runner, Table
from interp.adopt.wrapping.tracing import Source, Trace, close, returned
from interp.devices import is_out_of_memory
from interp.errors import InterpError, first_line, listing
from interp.models.model import require_vocabulary
from interp.models.network import Frame

_LARGEST_SIZE = 4_096


@dataclass(frozen=True)
class Pointers:
    """What the user names in a module; docs/own-model.md describes each."""

    embedding: str | None = None
    logits: Source | None = None
    attention: Source | None = None


class Attempt:
    """One convention on one module. `passed` counts the steps, to tell which failure says most."""

    FOUND_LOGITS = 4

    def __init__(self, host: Host, runner: Runner, probes: Probes, pointers: Pointers) -> None:
        self.host, self.runner, self.probes, self.pointers = host, runner, probes, pointers
        self.frames, self.passed = probes.usual(), 0

    def connect(self, sizes: Sequence[int] = ()) -> ModuleNetwork:
        """`sizes` of batch are tried beside those that the module itself suggests."""
        plain = self._find_rows(sizes)
        self.passed += 1
        self._require_repeatable(plain[0])
        self.passed += 1
        table = self._find_tables(plain[0])
        self.passed += 1
        for frame in self.frames:
            self.require_substitution(table, frame)
        logits = find_logits(plain, self.runner.rows.least, self.pointers.logits)
        self.passed = self.FOUND_LOGITS
        if not self._gradients_add_up(table, logits):
            self.runner = replace(self.runner, through_detach=True)
            if not self._gradients_add_up(table, logits):
                raise InterpError(
                    "The module's gradient does not add up to the change in its output. Remove "
                    "NumPy, rounding or hard choices between its embedding and its logits."
                )
        seen = [self._see(table, frame, logits) for frame in self.frames]
        self._require_one_text(seen[-1])
        self.passed += 1
        attention = find_attention(seen, self.pointers.attention)
        network = ModuleNetwork(self.host, self.runner, logits, attention, table)
        network.pad_to, network.pad_side = self.probes.pad_to, self.probes.pad_side
        return network

    def _find_rows(self, sizes: Sequence[int]) -> list[Trace]:
        """Traces of the probes, under the first size of batch that the module takes."""
        try:
            return [self.runner.watch(self.host, frame) for frame in self.frames]
        except Exception as error:  # The wrong convention can make a module raise anything.
            if is_out_of_memory(error):
                raise
            failure = error
        stored = stored_numbers(self.host.module)
        options = [
            Rows(least) if name is None else Rows(least, None, name)
            for least in (1, 2)
            for name in [None, *stored]
        ]
        options += [
            Rows(size, size)
            for size in dict.fromkeys([*sizes, *numbers_in(failure), *stored.values()])
        ]
        for rows in options[1:]:
            runner = replace(self.runner, rows=rows)
            try:
                traces = [runner.watch(self.host, frame) for frame in self.frames]
            except Exception:
                continue
            self.runner = runner
            return traces
        raise failure

    def _require_repeatable(self, first: Trace) -> None:
        if not _same(first, self.runner.watch(self.host, self.frames[0])):
            random = [
                kind
                for kind in first.calls
                if kind.startswith(("rand", "dropout", "normal", "uniform"))
            ]
            raise InterpError(
                "The module gives two results for one text, or NaN. If it draws random numbers in "
                f"eval mode{f' (it calls {listing(random)})' if random else ''}, pass "
                "training=self.training to dropout, and start from a state of zeros."
            )

    def _find_tables(self, trace: Trace) -> Tensor:
        """The matrices in which the module looks up the words, side by side."""
        vocabulary, frame = self.probes.vocabulary, self.frames[0]
        words = frame.ids[frame.present].cpu()
        everything = torch.cat([ids.flatten().cpu() for ids in trace.lookup.ids] or [words[:0]])
        names = {id(each): name for name, each in _tensors(self.host)}
        found: dict[str | None, Tensor] = {}
        for table in trace.lookup.tables if torch.isin(words, everything).all() else ():
            name = names.get(id(table))
            chosen = self.pointers.embedding
            if chosen is None or name in (f"module.{chosen}.weight", f"module.{chosen}"):
                found.setdefault(name, table)
        fitting = {name: table for name, table in found.items() if len(table) == len(vocabulary)}
        if not fitting:
            require_vocabulary(
                vocabulary, max(map(len, found.values()), default=len(vocabulary)), 0
            )
            raise InterpError(
                "The module looks up no embedding for its words. If it is fed pretrained vectors, "
                "give them with `vectors=`."
            )
        tables = tuple(Table(name, table.shape[1]) for name, table in fitting.items())
        self.runner = replace(self.runner, tables=tables)
        return torch.cat([*fitting.values()], 1).detach()

    def require_substitution(self, table: Tensor, frame: Frame) -> None:
        try:
            traced = self.runner.trace(self.host, table[frame.ids], frame)
        except (IndexError, RuntimeError):
            traced = None
        if traced is None or not _same(self.runner.watch(self.host, frame), traced):
            raise InterpError(
                "The module reads token ids for more than its embedding and its masks, so that "
                "embedding does not explain its output."
            )

    def _see(self, table: Tensor, frame: Frame, read: LogitReadout) -> Seen:
        embedded = table[frame.ids].requires_grad_()
        trace = self.runner.trace(self.host, embedded, frame)
        return Seen(trace, frame, embedded, read(trace, 1))

    def _gradients_add_up(self, table: Tensor, read: LogitReadout) -> bool:
        """Over a short step, the gradient must account for the change in the logits."""
        misses = []
        for frame in self.frames:
            embedded = table[frame.ids]
            noise = self.probes.random.standard_normal(embedded.shape, dtype=np.float32)
            step = 0.01 * table.std() * torch.from_numpy(noise).to(embedded.device)
            ends = [(embedded + sign * step).requires_grad_() for sign in (-1, 1)]
            logits = [read(self.runner.trace(self.host, end, frame), 1)[0] for end in ends]
            low, high = (each[-1] - each[0] for each in logits)
            if not high.requires_grad:
                return False
            gradients = torch.autograd.grad(low + high, ends, materialize_grads=True)
            terms = ((gradients[0] + gradients[1]) * step).sum(2)
            miss = (terms.sum() - (high - low)).abs() - 2e-6 * logits[0].abs().max()
            misses.append(
                0.0 if miss <= 0 else (miss / terms.abs().sum()).nan_to_num(np.inf).item()
            )
        return bool(np.median(misses) <= 0.002)

    def _require_one_text(self, probe: Seen) -> None:
        """With its axes the wrong way round, a module may take each token for a text."""
        outputs, time = probe.logits.shape[1], probe.frame.ids.shape[1]
        if time > 1 and outputs % time == 0:
            (gradient,) = torch.autograd.grad(probe.logits[0, 0], probe.embedded, retain_graph=True)
            if gradient[0].any(1).sum() <= 1 < probe.frame.present.sum():
                self.passed = 0
                raise RuntimeError("it gave a result for each token")


def _tensors(host: Host) -> Iterator[tuple[str, Tensor]]:
    for owner, part in host.named_modules():
        for name, value in {**vars(part), **part._buffers, **part._parameters}.items():
            if isinstance(value, Tensor):
                yield f"{owner}.{name}".lstrip("."), value


def stored_numbers(module: nn.Module) -> dict[str, int]:
    """The whole numbers that the user's own classes keep, one of which may be a size of batch."""
    found: dict[str, int] = {}
    for part in module.modules():
        if not type(part).__module__.startswith("torch."):
            inherited = [
                vars(kind)
                for kind in type(part).__mro__
                if not kind.__module__.startswith("torch.")
            ]
            for attributes in (*inherited[::-1], vars(part)):
                found |= {name: value for name, value in attributes.items() if type(value) is int}
    sizes = {name: value for name, value in found.items() if 1 < value <= _LARGEST_SIZE}
    return dict(sorted(sizes.items(), key=lambda pair: "batch" not in pair[0].lower()))


def numbers_in(error: BaseException) -> list[int]:
    numbers = map(int, re.findall(r"\d+", first_line(error)))
    return [number for number in dict.fromkeys(numbers) if 2 < number <= _LARGEST_SIZE]


def _same(first: Trace, second: Trace) -> bool:
    one, other = dict(returned(first.output)), dict(returned(second.output))
    return one.keys() == other.keys() and all(close(one[key], other[key]) for key in one)
