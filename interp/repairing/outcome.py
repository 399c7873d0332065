"""What a repair achieved, as a record and in words."""

from typing import TypedDict

from interp.repairing.judging import Judgement, recall_of
from interp.runs.wording import counted, number, with_interval

LEAST_GAIN, NOTABLE_LOSS = 0.05, 0.02


class Outcome(TypedDict):
    """Before and after are on `texts` that played no part in the repair."""

    helped: bool
    before: Judgement
    after: Judgement
    texts: int
    sample: int
    rounds: int
    weight: float
    data: str


def has_helped(before: Judgement, after: Judgement) -> bool:
    return recall_of(after) >= recall_of(before) + LEAST_GAIN


def conclusion(outcome: Outcome) -> str:
    before, after = outcome["before"], outcome["after"]
    if outcome["helped"]:
        goal = "is now faithful" if after["level"] == "faithful" else "is better, but not faithful"
        loss = after["expected_loss"]
        if before["accuracy"] is not None and after["accuracy"] is not None:
            loss = before["accuracy"] - after["accuracy"]
        cost = f" That cost about {100 * loss:.0f} points of accuracy; more texts would cost less."
        return (
            f"The attention {goal}.{cost * (loss > NOTABLE_LOSS)} It shows what the model leans "
            "on, and removes no shortcut."
        )
    if before["level"] == "faithful":
        return "The repair did not help: the attention was faithful already. Keep the original."
    return (
        "The repair did not help. Give more texts or more `rounds=`, or keep the original and "
        "show integrated gradients."
    )


def caption(outcome: Outcome) -> str:
    return f"On {counted(outcome['texts'], 'unseen text')}, with deletion on {outcome['sample']}:"


def rows(outcome: Outcome) -> list[list[str]]:
    """A measure, before and after."""
    both = outcome["before"], outcome["after"]
    return [
        ["verdict", *(each["level"] for each in both)],
        ["recall", *(with_interval(each["recall"], ".2f") for each in both)],
        ["blind spots", *(with_interval(each["blind_spots"], ".0%") for each in both)],
        ["accuracy", *(number(each["accuracy"], ".1%") for each in both)],
        ["predictions changed", "", f"{both[1]['changed']:.1%}"],
    ]
