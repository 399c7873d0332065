"""The timed cases of a model, for `interp bench` and the benchmark suite alike."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from interp.adopt.wrapping import probes
from interp.bench import contenders
from interp.bench.stopwatch import Case
from interp.bench.timings import BACKWARD, BOTH, FORWARD, OURS
from interp.data.example import Example
from interp.engine.choosing import for_training
from interp.errors import InterpError
from interp.models.batch import Frame
from interp.models.classifier import Classifier, skeleton
from interp.models.model import Model
from interp.models.network import detached_copy
from interp.models.presets import preset_named
from interp.models.spec import Spec, checked_settings

PACKED, PADDED, BFLOAT16, COMPILED = "packed", "padded (inexact)", "bfloat16 (inexact)", "compiled"
OPTIONAL = {"packed": PACKED, "bfloat16": BFLOAT16, "compile": COMPILED}
OWN_MODULE, UNPACKED = "your module", "unpacked"
PASSES = {FORWARD: 1, BACKWARD: 2, BOTH: 3}  # Each with its matrix products, in forward passes.
SENTENCE_TOKENS = 20
RAGGED: dict = {"pad_to": 0, "pad_side": "right", "packed": True, "masked": True}

Way = tuple[Callable[[], Tensor], list[Tensor]]
"""A forward pass, and what a backward pass differentiates by."""


class Contest(NamedTuple):
    part: str
    phase: str
    contenders: list[str]


@dataclass(frozen=True)
class Subject:
    """`module` is the user's own, where no spec describes it; `spec` then has its RNN's sizes."""

    spec: Spec
    module: Model | None = None

    @classmethod
    def of_preset(cls, name: str, **changes: object) -> Subject:
        return cls(preset_spec(name, **changes))

    @classmethod
    def of_model(cls, model: Model) -> Subject:
        if model.network.spec:
            return cls(replace(model.network.spec, **RAGGED))
        rnns = [part for part in model.network.modules() if isinstance(part, nn.LSTM | nn.GRU)]
        if not rnns:
            return cls(preset_spec("bilstm-linear"), model)
        sizes = {
            "cell": rnns[0].mode.lower(),
            "embedding_size": rnns[0].input_size,
            "hidden_size": rnns[0].hidden_size,
            "layers": rnns[0].num_layers,
            "directions": "joined" if rnns[0].bidirectional else "forward",
        }
        return cls(preset_spec("bilstm-linear", **sizes), model)

    def name(self, part: str) -> str:
        spec = self.spec
        rnn = f"Bi{spec.cell.upper()}" if spec.direction_count == 2 else spec.cell.upper()
        rnn = f"{rnn} of {spec.layers} layers" if spec.layers > 1 else rnn
        whole = self.module.name if self.module else f"{rnn} with {spec.score} attention"
        return {"attention": spec.score, "rnn": rnn, "classifier": whole}[part]

    def contests(self, optional: Collection[str]) -> Iterator[Contest]:
        further = [OPTIONAL[name] for name in optional]
        anywhere = [name for name in further if name != PACKED]
        parts = {
            "classifier": [OWN_MODULE, *anywhere] if self.module else [OURS, *further],
            "rnn": [OURS, UNPACKED, PADDED, *further],
            "attention": [
                OURS,
                "einsum",
                *(["sdpa"] if self.spec.score == "dot" else []),
                *anywhere,
            ],
        }
        if self.module and not any(
            isinstance(p, nn.RNNBase) for p in self.module.network.modules()
        ):
            del parts["rnn"], parts["attention"]
        for part, names in parts.items():
            for phase in PASSES if part == "rnn" else (FORWARD, BOTH):
                yield Contest(part, phase, names)


def preset_spec(name: str, **changes: object) -> Spec:
    """With the vocabulary and embedding sizes of the bundled models."""
    preset = preset_named(name)
    settings: dict = {"vocabulary_size": 20_000, "embedding_size": 100}
    settings |= {**preset.choices, **preset.sizes, **RAGGED}
    settings |= checked_settings(changes)
    additive = settings["score"].startswith("additive")
    settings.setdefault("attention_size", settings["hidden_size"] * additive)
    return skeleton(Spec(**settings)).spec


class Workload:
    """One ragged batch, from the full length down to half of it, with random weights."""

    def __init__(self, subject: Subject, device: torch.device, batch: int, length: int) -> None:
        self.subject, self.device = subject, device
        self.sizes = {"batch": batch, "length": length, "hidden": subject.spec.hidden_size}
        self.classifier = Classifier(subject.spec).to(device).train()
        nn.init.normal_(self.classifier.vectors)
        self.lengths = torch.linspace(length, (length + 1) // 2, batch).long()[
            torch.randperm(batch)
        ]
        self.present = (torch.arange(length) < self.lengths[:, None]).to(device)
        if subject.spec.reads_signals:
            self.values = torch.randn(batch, length, subject.spec.embedding_size).to(device)
        else:
            self.values = torch.randint(subject.spec.vocabulary_size, (batch, length)).to(device)
        self.embedded = self.classifier.embed(self.values).detach().requires_grad_()
        self.states = (0.3 * torch.randn(batch, length, subject.spec.width)).to(device)

    def way(self, part: str, contender: str) -> Way:
        ways = {"attention": self._attention, "rnn": self._rnn, "classifier": self._classifier}
        forward, inputs = ways[part](contender)
        if contender == BFLOAT16:
            return contenders.in_bfloat16(forward, self.device), inputs
        return contenders.compiled(forward) if contender == COMPILED else forward, inputs

    def _attention(self, contender: str) -> Way:
        attention, states = self.classifier.attention, self.states.detach().requires_grad_()
        query = self.states[:, 0].clone().requires_grad_()
        others = {"einsum": contenders.with_einsum, "sdpa": contenders.with_sdpa}
        function = others.get(contender, lambda module, *arguments: module(*arguments)[0])
        forward = partial(function, attention, states, query, self.present)
        return forward, [states, query, *attention.parameters()]

    def _encoder(self, contender: str) -> nn.Module:
        if contender in (PACKED, PADDED):
            return contenders.OneRnn(self.classifier.encoder, contender == PACKED)
        if contender == OURS:
            return for_training(self.classifier).get_submodule("encoder")
        return self.classifier.encoder

    def _rnn(self, contender: str) -> Way:
        encoder = self._encoder(contender)
        lengths = self.lengths if contender == PACKED else self.lengths.to(self.device)
        return lambda: encoder(self.embedded, lengths)[0], [self.embedded, *encoder.parameters()]

    def _classifier(self, contender: str) -> Way:
        if self.subject.module:
            return self._own_module(self.subject.module)
        network = self.classifier.with_encoder(self._encoder(contender))
        frame = Frame(self.values, self.present)
        return lambda: network(frame).logits, list(network.parameters())

    def _own_module(self, model: Model) -> Way:
        network, texts = detached_copy(model.network, self.device), self._inputs_for(model)
        weights = [
            each.requires_grad_() for each in network.parameters() if each.is_floating_point()
        ]
        if network.batch_key(texts[0]) is not None:  # It cannot mix lengths.
            texts = [max(texts, key=len)] * len(texts)
        frame = model.batch(texts).frame(self.device)
        return lambda: network.run(network.embed(frame.values), frame), weights

    def _inputs_for(self, model: Model) -> list[Example]:
        lengths, texts = self.lengths.tolist(), []
        if signal := model.wiring.signal:
            if signal.only_length not in (None, self.sizes["length"]):
                raise InterpError(f"The module reads only windows of {signal.only_length} steps.")
            return [probes.text(model.wiring, length) for length in lengths]
        if model.text.inputs or self.sizes["length"] > (model.network.pad_to or np.inf):
            raise InterpError("The module takes further inputs, or no texts of this length.")
        for length in lengths:
            ids = torch.randint(len(model.vocabulary), (length,)).numpy()
            groups = np.arange(length) // SENTENCE_TOKENS if model.network.is_hierarchical else None
            texts.append(Example(ids, groups))
        return texts

    def case(self, part: str, phase: str, contender: str) -> Case:
        forward, inputs = self.way(part, contender)

        def backward(output: Tensor) -> object:
            return torch.autograd.grad(output, inputs, torch.ones_like(output), allow_unused=True)

        tokens, name = int(self.lengths.sum()), self.subject.name(part)
        labels = {"suite": part, "case": name, "contender": contender, "phase": phase, **self.sizes}
        flop = tokens * self._products(part) * PASSES[phase]
        if phase == BACKWARD:
            return Case(labels, backward, tokens, flop, lambda: (forward(),))
        work = torch.no_grad()(forward) if phase == FORWARD else lambda: backward(forward())
        return Case(labels, work, tokens, flop)

    def _products(self, part: str) -> int:
        """The operations in one token's matrix products."""
        spec = self.subject.spec
        attention = 2 * spec.width * (2 * spec.hops + spec.attention_size)
        rnn = 2 * sum(
            each.numel() for each in self.classifier.encoder.parameters() if each.dim() > 1
        )
        whole = 0 if self.subject.module else attention + rnn
        return {"attention": attention, "rnn": rnn, "classifier": whole}[part]
