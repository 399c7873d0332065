"""Common models, as the choices in which they differ from a default `Spec`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from interp.errors import require_choice


@dataclass(frozen=True)
class Preset:
    """`sizes` are for training; an imported model's sizes come from its weights."""

    about: str
    choices: Mapping[str, Any]
    sizes: Mapping[str, int]
    tokenizer: str | None = None


PRESETS = {
    "bilstm-dot": Preset(
        "BiLSTM; each state scored against the final states",
        {"cell": "lstm", "score": "dot"},
        {"hidden_size": 128},
    ),
    "bigru-additive": Preset(
        "BiGRU; u·tanh(Wh+b)", {"cell": "gru", "score": "additive"}, {"hidden_size": 100}
    ),
    "bilstm-additive": Preset(
        "BiLSTM; u·tanh(Wh+b); one logit (Jain and Wallace 2019)",
        {"cell": "lstm", "score": "additive"},
        {"hidden_size": 128, "outputs": 1},
    ),
    "bilstm-linear": Preset(
        "BiLSTM; w·h+b", {"cell": "lstm", "score": "linear"}, {"hidden_size": 128}
    ),
    "bilstm-summed": Preset(
        "BiLSTM, directions summed; w·tanh(h); tanh of the context (Zhou et al. 2016)",
        {
            "cell": "lstm",
            "directions": "summed",
            "score": "tanh-state",
            "context_activation": "tanh",
        },
        {"hidden_size": 100},
    ),
    "textrnn-att": Preset(
        "TextRNN_Att: two-layer BiLSTM; w·tanh(h); 32 characters with unmasked padding",
        {
            "cell": "lstm",
            "score": "tanh-state",
            "context_activation": "relu",
            "dense_activation": "none",
            "pad_to": 32,
            "packed": False,
            "masked": False,
        },
        {"hidden_size": 128, "layers": 2, "dense_size": 64},
        tokenizer="characters",
    ),
}


def preset_named(name: str) -> Preset:
    require_choice("preset", name, PRESETS)
    return PRESETS[name]
