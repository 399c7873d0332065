"""Chooses the weight and the stopping point of a repair, on the validation texts."""

from functools import partial
from typing import NamedTuple

from interp.models.model import Model
from interp.progress import Progress
from interp.repairing.judging import Evaluator, Judgement, is_surely_under, recall_of
from interp.repairing.tuning import Tuner

FIRST_WEIGHT, LEARNING_RATE, STEPS = 0.1, 0.006, 250
LEAST_RECALL, AMPLE_RECALL = 0.8, 0.86
SMALL_LOSS, MOST_LOSS = 0.005, 0.02
LOSS_COUNTS = 5  # A point of accuracy is worth this many points of recall.


class Choice(NamedTuple):
    """`rounds` is 0 if nothing did better than the original."""

    model: Model
    rounds: int
    weight: float
    history: list[str]  # What became of each round.


def _merit(found: Judgement) -> float:
    return min(recall_of(found), AMPLE_RECALL) - LOSS_COUNTS * found["expected_loss"]


def _objection(found: Judgement, best: Judgement, score: str) -> str | None:
    """Why a round's model is not to replace the best so far."""
    cost = f"it would cost about {100 * found['expected_loss']:.1f} points of {score}"
    if found["expected_loss"] > MOST_LOSS:
        return f"rejected, since {cost}, and {100 * MOST_LOSS:.0f} are allowed"
    if _merit(found) > _merit(best):
        return None
    if recall_of(found) <= recall_of(best):
        return f"rejected, since the best so far is {recall_of(best):.2f}"
    return f"rejected, since {cost} for little gain over {recall_of(best):.2f}"


def _next_weight(weight: float, found: Judgement) -> float:
    if found["expected_loss"] > MOST_LOSS or recall_of(found) > AMPLE_RECALL:
        return weight / 2
    return weight * (2 if recall_of(found) < LEAST_RECALL else 1)


def search(tuner: Tuner, validation: Evaluator, rounds: int, progress: Progress) -> Choice:
    """The weight doubles while recall is low, and halves when it is ample or predictions drift."""
    original, weight, task = tuner.original, FIRST_WEIGHT, "Repairing"
    history: list[str] = []
    best = Choice(original.model, 0, 0.0, history)
    best_found = validation.judge(original, partial(is_surely_under, LEAST_RECALL))
    for number in range(rounds):
        if recall_of(best_found) >= LEAST_RECALL and best_found["expected_loss"] <= SMALL_LOSS:
            break
        # A smaller weight asks for a finer fit, and so for smaller steps.
        rate = LEARNING_RATE * min(1, weight / FIRST_WEIGHT)
        for share in tuner.round(STEPS, weight, rate):
            progress(task, int((number + share) * STEPS), rounds * STEPS)
        model = tuner.snapshot()
        found = validation.judge(validation.backend_for(model), lambda rows: False)
        objection = _objection(found, best_found, model.task.score_name)
        history.append(f"Round {number + 1}: recall {recall_of(found):.2f}; {objection or 'kept'}.")
        if not objection:
            best, best_found = Choice(model, number + 1, weight, history), found
        changed = f"{found['changed']:.1%} of {len(validation.texts):,} predictions changed"
        task = f"Repairing: recall {recall_of(found):.2f}, {changed}"
        weight = _next_weight(weight, found)
    progress(task, rounds * STEPS, rounds * STEPS)
    return best
