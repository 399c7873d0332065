"""A user's module behind the interface that the engine uses."""

import torch
from torch import Tensor

from interp.adopt.wrapping.readout import AttentionReadout, LogitReadout
from interp.adopt.wrapping.tracing import Runner, Trace
from interp.errors import InterpError, blaming
from interp.models.network import Frame, Network, Output
from interp.models.spec import PadSide


class ModuleNetwork(Network):
    """Only texts of one length share a batch, so no padding is ever added to fill one."""

    mixes_lengths = False

    def __init__(
        self,
        runner: Runner,
        logits: LogitReadout,
        attention: AttentionReadout,
        pad_to: int,
        pad_side: PadSide,
    ) -> None:
        super().__init__()
        self.module, self.runner = runner.module, runner
        self.read_logits, self.read_attention = logits, attention
        self.pad_to, self.pad_side, self.one_logit = pad_to, pad_side, logits.outputs == 1
        self.batched = True
        if not (isinstance(attention.source, str) and "#" in attention.source):
            self.attention_obstacle = "Where the module uses its attention is unknown."

    def extra_repr(self) -> str:
        sources = (self.read_logits.source, self.read_attention.source)
        names = [source if isinstance(source, str) else "function" for source in sources]
        return f"{type(self.module).__name__}, {names}, {self.pad_to}, {self.pad_side}"

    @property
    def vectors(self) -> Tensor:
        return self.runner.embedding.weight

    @property
    def architecture(self) -> str:
        return "the user's own module"

    def stages(self) -> dict[str, list[str]]:
        return {}

    def _trace(self, embedded: Tensor, present: Tensor, hold: bool = False) -> Trace:
        watch = (self.read_logits.source, self.read_attention.source)
        held = str(self.read_attention.source) if hold else None
        with blaming(
            f"The module failed on a text of {int(present[0].sum())} tokens",
            "If it has a longest length, pass `max_tokens=`.",
        ):
            return self.runner.trace(embedded, present, watch, held)

    def run(self, embedded: Tensor, frame: Frame, hold: bool = False) -> Tensor:
        present = frame.present
        size = len(embedded) if self.batched and not hold else 1
        pieces = zip(embedded.split(size), present.split(size), strict=True)
        return torch.cat([self.read_logits(self._trace(*piece, hold), size) for piece in pieces])

    def attend(self, embedded: Tensor, frame: Frame) -> Output:
        present = frame.present
        # One row at a time: inside a module, the rows of a batch may be in any order.
        pieces = zip(embedded.split(1), present.split(1), strict=True)
        traces = [self._trace(*piece) for piece in pieces]
        attention = torch.stack(
            [
                self.read_attention(trace, len(row), int(row.sum()))
                for trace, row in zip(traces, present, strict=True)
            ]
        )
        if ((attention.sum(1) - 1).abs() > 1e-3).any():
            raise InterpError("The module's attention does not sum to one on this text.")
        return Output(
            torch.cat([self.read_logits(trace, 1) for trace in traces]), attention[:, None]
        )
