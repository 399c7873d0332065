"""The built-in measures, in the order of the report."""

import re
from collections.abc import Iterable

from interp.errors import InterpError
from interp.measures.agreement import Agreement
from interp.measures.attention_tests import AttentionTests
from interp.measures.channels import Channels
from interp.measures.cues import Cues
from interp.measures.faithfulness import Faithfulness
from interp.measures.influence import Influence
from interp.measures.other_fill import OtherFill
from interp.measures.predictions import Predictions
from interp.measures.profiles import Profiles
from interp.measures.protocol import Measure
from interp.measures.randomisation import Randomisation
from interp.measures.trust import Trustworthiness
from interp.measures.words import Words

BUILT_IN: list[Measure] = [
    Influence(),
    OtherFill(),
    Predictions(),
    Channels(),
    Profiles(),
    Cues(),
    Agreement(),
    Faithfulness(),
    AttentionTests(),
    Randomisation(),
    Words(),
    Trustworthiness(),
]
_ONLY_FOR = {
    Cues: "text",
    Words: "text",
    OtherFill: "signal",
    Channels: "signal",
    Profiles: "signal",
}
PLAIN_NAME = re.compile(r"[a-z][a-z0-9_-]*")
_PARTS = ("name", "title", "about", "costly", "obstacle", "rows", "summarise")


def with_own(own: Iterable[Measure], reserved: Iterable[str], domain: str) -> list[Measure]:
    """A measure's name stands for its table and its entry in the summary, so it must be free."""
    measures = [each for each in BUILT_IN if _ONLY_FOR.get(type(each), domain) == domain]
    taken = {*reserved, *(measure.name for measure in measures)}
    for measure in own:
        if not all(hasattr(measure, part) for part in _PARTS):
            raise InterpError(
                "A measure derives from interp.Measure, and has a name, title, about and costly."
            )
        if measure.name in taken or not PLAIN_NAME.fullmatch(measure.name):
            raise InterpError(f"Rename the measure {measure.name!r}: a new, lower-case name.")
        measures.append(measure)
        taken.add(measure.name)
    return measures
