"""The record of how a module is wired. The user states any part, and discovery fills the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from numpy.typing import NDArray

from interp.adopt.tracing.trace import Source
from interp.adopt.wrapping.arguments import Template
from interp.data.example import Example
from interp.data.letters import Letters
from interp.data.vocabulary import Vocabulary
from interp.models.spec import PadSide
from interp.records import SIGNAL_NOUNS, TEXT_NOUNS, Nouns


@dataclass(frozen=True)
class Batches:
    """The batches that a module takes. One that is too small is filled up with copies of a text."""

    least: int = 1
    most: int | None = None
    size_attribute: str | None = None  # One that must hold the size, such as "batch_size".
    mix_lengths: bool = False
    mixes_rows: bool = False  # Whether a row's result depends on the others in its batch.

    def __str__(self) -> str:
        if self.most:
            return (
                "one {example} at a time" if self.most == 1 else f"exactly {self.most} {{examples}}"
            )
        return "{examples} of any lengths" if self.mix_lengths else "{examples} of one length"


@dataclass(frozen=True)
class Padding:
    """`grid` and `cut` count the sentences and the words in each, for a hierarchical module."""

    length: int = 0
    side: PadSide = "right"
    grid: tuple[int, int] = (1, 1)  # The least that a text is padded to.
    cut: tuple[int | None, int | None] = (None, None)  # The most that is read.
    is_read: bool = False  # Whether the padding's vector reaches the output.
    is_assumed: bool = False  # It changes the output, and nothing says how it was in training.
    is_side_assumed: bool = False  # The same, of the side alone.

    def __str__(self) -> str:
        how = f"to {self.length} tokens, on the {self.side}" if self.length else "none"
        if self.grid != (1, 1):
            how = "to {} sentences of {} words".format(*self.grid)
        is_open = self.is_assumed or self.is_side_assumed
        return f"{how}; assumed, and tried on your texts" if is_open else how


@dataclass(frozen=True)
class Table:
    """A matrix in which the module looks up its words."""

    name: str | None  # Of a parameter or buffer; None if the module computes it in each call.
    width: int


@dataclass(frozen=True)
class Outputs:
    source: Source | None = None
    count: int = 0
    activation: str | None = None  # What the module applies to its logits, such as "softmax".
    are_values: bool = False  # A regressor's, which are taken as they come.

    @property
    def one_logit(self) -> bool:
        return self.count == 1 and not self.are_values


@dataclass(frozen=True)
class Attention:
    """What made-up texts showed. A text on which `operations` differ is searched afresh."""

    chosen: Source | None = None  # By the user.
    axes: Mapping[Source, int] = field(default_factory=dict)  # Along which each tensor sums to one.
    operations: Mapping[str, int | None] = field(default_factory=dict)  # None: the count varies.
    gate_sizes: frozenset[int] = frozenset()  # Of distributions that are not over the tokens.
    has_two_levels: bool = False
    is_in_order: bool = False  # Its weights stand in the order in which words are looked up.
    is_all_used: bool = False  # All of it reaches the output, and there is no other.
    can_be_replaced: bool = False
    is_per_class: bool = False
    is_pooled: bool = False  # A weight stands for several positions.

    def axis_of(self, source: Source, counts: Mapping[str, int]) -> int | None:
        """None unless, in a call with these operations, it names what was the attention."""
        operation = str(source).partition("#")[0]
        usual, count = self.operations.get(operation, 0), counts.get(operation, 0)
        if usual is None and source == f"{operation}#{count - 1}":  # The last, after a loop.
            source = next((name for name in self.axes if str(name).startswith(operation)), source)
        elif usual != count:
            return None
        return self.axes.get(source)

    def is_like(self, counts: Mapping[str, int]) -> bool:
        return counts.keys() == self.operations.keys() and all(
            count in (None, counts[name]) for name, count in self.operations.items()
        )

    def described(self, usual_order: str, nouns: Nouns) -> str:
        names = " and ".join(map(_name, self.axes))
        if self.has_two_levels:
            return f"over the words of each sentence, times {names} over the sentences"
        order = usual_order if self.is_in_order else f"matched to {nouns.unit}s"
        order = f"each weight for a stretch of {nouns.unit}s" if self.is_pooled else order
        uses = ", one for each class" if self.is_per_class else ""
        uses = uses if self.can_be_replaced else "; it cannot be replaced"
        return f"{'the mean of ' if len(self.axes) > 1 else ''}{names}, {order}{uses}"


@dataclass(frozen=True, eq=False)
class Signal:
    """What the made-up inputs of a module of floats are mixed from, and their four lengths."""

    windows: tuple[Example, ...]
    lengths: tuple[int, ...]

    @property
    def only_length(self) -> int | None:
        return self.lengths[0] if len(set(self.lengths)) == 1 else None


NO_WORDS = Vocabulary(("padding", "step"), pad=0)
"""In a module of floats, a position's id says only whether it is padding."""


@dataclass(frozen=True, eq=False)
class Wiring:
    vocabulary: Vocabulary = NO_WORDS
    template: Template = field(default_factory=Template)
    batches: Batches = Batches()
    padding: Padding = Padding()
    tables: tuple[Table, ...] = ()
    outputs: Outputs = Outputs()
    attention: Attention = field(default_factory=Attention)
    least_tokens: int = 1
    most_tokens: int | None = None
    sample_inputs: tuple[NDArray, ...] = ()  # Values of the further inputs, for made-up texts.
    signal: Signal | None = None
    encoder: str | None = None  # The name of a transformer before the RNN.
    letters: Letters | None = None
    letter_table: str | None = None
    probe_scale: int = 1  # Made-up texts are so much longer, where convolutions need it.

    @property
    def nouns(self) -> Nouns:
        return SIGNAL_NOUNS if self.signal else TEXT_NOUNS

    def lines(self) -> dict[str, str]:
        """Each under the keyword of `wrap` that states it."""
        tables = [(table.name or "computed").removeprefix("module.") for table in self.tables]
        outputs, vocabulary = self.outputs, self.vocabulary
        roles = {role: getattr(vocabulary, role) for role in ("pad", "unknown", "start", "end")}
        special = [
            f"{role} {vocabulary.tokens[at]!r}" for role, at in roles.items() if at is not None
        ]
        before = f"what goes into the {outputs.activation} of " if outputs.activation else ""
        lookup = {
            "vocab": ", ".join([f"{len(vocabulary):,} tokens", *special]),
            "pad_to": str(self.padding),
            "embedding": " and ".join(tables),
        }
        if self.letters and self.letter_table:
            table = self.letter_table.removeprefix("module.")
            lookup["letters"] = f"{self.letters.width} a word, looked up in {table}"
        order = "in the order of time" if self.signal else "in the order that words are looked up"
        return {
            "call": str(self.template),
            "batch_size": self.nouns.fill(str(self.batches)),
            **({} if self.signal else lookup),
            "logits": f"{before}{_name(outputs.source)}, {outputs.count} a {self.nouns.example}",
            "attention": self.attention.described(order, self.nouns),
        }

    def __repr__(self) -> str:
        return "\n".join(f"{keyword:<12}{line}" for keyword, line in self.lines().items())

    def __deepcopy__(self, memo: dict) -> Wiring:
        return self  # It never changes, and its vocabulary is large.


def _name(source: Source | None) -> str:
    return source if isinstance(source, str) else "your function's result"
