"""What a repair achieved, as a record and in words."""

from typing import TypedDict

from interp.repairing.judging import LEAST_GAIN, Judgement, recall_of
from interp.runs.wording import counted, level_name, share, with_interval

NOTABLE_LOSS = 0.02


class Outcome(TypedDict):
    """Before and after are on `texts` that played no part in the repair."""

    helped: bool
    before: Judgement
    after: Judgement
    texts: int
    trained_on: int | None  # How many of them the original was trained on, if that is known.
    rounds: int
    weight: float
    history: list[str]
    data: str
    noun: str  # What an input is called.
    score: str  # What the fit is measured by: "accuracy" or "R²".


def _is_faithful(found: Judgement) -> bool:
    return found["level"] == "faithful" and not found["between"]


def has_helped(before: Judgement, after: Judgement) -> bool:
    """A word that was hidden in a few texts changes the level, but hardly the recall."""
    became_faithful = _is_faithful(after) and not _is_faithful(before)
    return became_faithful or recall_of(after) >= recall_of(before) + LEAST_GAIN


def conclusion(outcome: Outcome) -> str:
    before, after = outcome["before"], outcome["after"]
    if not outcome["helped"]:
        return " ".join(["The repair did not help.", *outcome["history"], _why_not(outcome)])
    goal = "is better, but not surely faithful"
    if _is_faithful(after):
        goal = "was faithful, and is better still" if _is_faithful(before) else "is now faithful"
    sentences = [f"The attention {goal}."]
    loss = after["expected_loss"]
    if before["accuracy"] is not None and after["accuracy"] is not None:
        loss = before["accuracy"] - after["accuracy"]
    if loss > NOTABLE_LOSS:
        sentences.append(
            f"That cost about {100 * loss:.0f} points of {outcome['score']}; more "
            f"{outcome['noun']}s would cost less."
        )
    return " ".join([*sentences, "It shows what the model leans on, and removes no shortcut."])


def _why_not(outcome: Outcome) -> str:
    if _is_faithful(outcome["before"]):
        return "The attention was faithful already. Keep the original."
    noun = outcome["noun"]
    advice = (
        f"Give more {noun}s or more `rounds=`, or keep the original and show integrated gradients."
    )
    if outcome["score"] != "accuracy" and outcome["before"]["accuracy"] is None:
        advice = f"Without labels, every change in a value counts as a loss. Give labels. {advice}"
    if outcome["rounds"]:
        return f"On the held-out {noun}s, recall rose by less than {LEAST_GAIN}. {advice}"
    return advice


def caption(outcome: Outcome) -> str:
    texts, trained_on = counted(outcome["texts"], outcome["noun"]), outcome["trained_on"]
    if trained_on == 0:
        return f"On {texts} that neither model was trained on:"
    seen = "may have been trained on" if trained_on is None else f"was trained on {trained_on:,} of"
    return (
        f"On {texts} that the repair did not use. The original {seen} them, which flatters both "
        f"models. For their {outcome['score']} on new {outcome['noun']}s, give some as `test=`."
    )


def rows(outcome: Outcome) -> list[list[str]]:
    """A measure, before and after."""
    both = outcome["before"], outcome["after"]
    noun, score = outcome["noun"], outcome["score"]
    seen = {0: "", None: f", perhaps on training {noun}s"}.get(
        outcome["trained_on"], f" on training {noun}s"
    )

    def of(value: float | None, count: int, is_share: bool = True) -> str:
        if value is None:
            return "no labels"
        return f"{f'{value:.1%} of' if is_share else f'{value:.3f} on'} {counted(count, noun)}"

    return [
        ["verdict", *(level_name(each["level"], each["between"]) for each in both)],
        [f"{noun}s for the verdict", *(str(each["sampled"]) for each in both)],
        ["recall", *(with_interval(each["recall"], ".2f") for each in both)],
        ["blind spots", *(share(each["blind_spots"], noun) for each in both)],
        [score + seen, *(of(x["accuracy"], x["labelled"], score == "accuracy") for x in both)],
        ["predictions changed", "", of(both[1]["changed"], outcome["texts"])],
    ]
