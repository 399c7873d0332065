"""A Hugging Face transformer before the RNN. It is one step of a trace, and is never tuned."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from interp.adopt.tracing.trace import Trace
from interp.data.vocabulary import Vocabulary
from interp.models.batch import Frame


def find_encoder(module: nn.Module) -> str | None:
    """Its name. Without an RNN after it, a transformer's own attention is all there is to judge."""

    def has_rnn(part: nn.Module) -> bool:
        return any(isinstance(each, nn.RNNBase | nn.RNNCellBase) for each in part.modules())

    for name, part in module.named_modules() if has_rnn(module) else ():
        if hasattr(part, "get_input_embeddings") and hasattr(part, "config") and not has_rnn(part):
            return name
    return None


def with_spare_rows(vocabulary: Vocabulary, encoder: Any) -> Vocabulary:
    """Some encoders round their embedding up to more rows than the tokenizer has tokens."""
    rows = range(len(vocabulary), len(encoder.get_input_embeddings().weight))
    if len(rows) > len(vocabulary) / 20:  # Then it is another tokenizer's.
        return vocabulary
    return replace(vocabulary, tokens=(*vocabulary.tokens, *(f"[spare {row}]" for row in rows)))


def most_positions(encoder: Any) -> int | None:
    table = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
    if isinstance(table, nn.Embedding) and table.padding_idx is not None:
        return len(table.weight) - table.padding_idx - 1  # RoBERTa counts from after its padding.
    return getattr(encoder.config, "max_position_embeddings", None)


class EncoderMemory(dict[tuple[bytes, int], tuple[Any, list[Tensor]]]):
    """What the encoder gave for some inputs. A copy of the network may get other weights."""

    def __deepcopy__(self, memo: dict) -> None:
        return None

    def around(self, embedded: Tensor, frame: Frame) -> Callable[[Trace, Callable], Any]:
        """For one call of the module, in which the encoder may run several times."""
        digest, calls = hashlib.sha256(), 0
        for part in (embedded, frame.values, frame.present, *frame.inputs):
            digest.update(part.cpu().numpy().tobytes())

        def recall(trace: Trace, run_encoder: Callable[[], Any]) -> Any:
            nonlocal calls
            key, calls = (digest.digest(), calls), calls + 1
            if key not in self:
                self[key] = run_encoder(), trace.lookup.positions.copy()
            result, trace.lookup.positions[:] = self[key]
            return tree_map_only(Tensor, Tensor.clone, result)  # The module may change them.

        return recall
