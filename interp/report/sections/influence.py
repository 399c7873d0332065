"""The figure on recall, and where the missed words stand."""

from interp.report.figures import plots
from interp.report.figures.theme import Sheet
from interp.report.view import View


def recall(view: View) -> Sheet | None:
    table = view.tables["influence"]
    if (values := table["recall"][table["counted"]]).empty:
        return None
    label = f"Recall of attention (0 = random {view.nouns['units']}, 1 = the best)"
    return plots.distributions(
        {"recall": values}, [view.colour("attention")], label, (-1, 1), view.nouns["Examples"]
    )


def context(view: View) -> dict[str, dict[str, list[int]]]:
    positions = view.tables["influence"].set_index("example")["position"]
    missed = view.summary["influence"]["missed"]
    return {
        "missed_places": {each["word"]: positions[each["examples"]].tolist() for each in missed}
    }


FIGURES = (recall,)
