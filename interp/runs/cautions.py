"""What a reader should know before relying on a verdict."""

from interp.errors import listing
from interp.runs.summary import Summary
from interp.runs.wording import counted

LEAST_LABELLED, ENOUGH_LABELLED = 4, 30
MANY_UNKNOWN, MANY_CURABLE, MUCH_PADDING = 0.15, 0.01, 0.005


def find_cautions(summary: Summary) -> list[str]:
    """Sentences, the gravest first."""
    return [*setup_faults(summary), *summary["model"]["notes"], *_reservations(summary)]


def setup_faults(summary: Summary) -> list[str]:
    """Signs that the model is not being run as it was trained."""
    trust, found = summary["trust"], _at_chance(summary)
    if (share := trust["known_in_lower_case"] / trust["tokens"]) >= MANY_CURABLE:
        found.append(
            f"{share:.0%} of the tokens are unknown to the model only because of their capital "
            "letters. If it was trained on lower-case texts, lower-case them in the tokenizer "
            "(`lowercase=True`)."
        )
    return found


def _at_chance(summary: Summary) -> list[str]:
    accuracy, chance, classes = summary["accuracy"], summary["chance"], summary["model"]["classes"]
    if chance is None or accuracy["n"] < LEAST_LABELLED:
        return []
    mean, low = accuracy["mean"] or 0, accuracy["low"] or 0
    unclear = accuracy["n"] >= ENOUGH_LABELLED and low <= min(chance["accuracy"], 1 / len(classes))
    if mean > chance["accuracy"] + 1e-6 and not unclear:
        return []
    fault = (
        f"The model's accuracy, {mean:.0%}, is no better than chance ({chance['accuracy']:.0%})."
    )
    if chance["best_accuracy"] >= max(mean, chance["accuracy"]) + 0.2:
        return [
            f"{fault} Its classes may be swapped: in the order {listing(chance['best_order'])} it "
            f"would score {chance['best_accuracy']:.0%}. Check `classes=` and `labels=`."
        ]
    return [f"{fault} Check the weights, the vocabulary, the tokenizer and the labels."]


def _reservations(summary: Summary) -> list[str]:
    data, trust, found = summary["data"], summary["trust"], []
    if (
        share := (trust["unknown_tokens"] - trust["known_in_lower_case"]) / trust["tokens"]
    ) > MANY_UNKNOWN:
        found.append(f"{share:.0%} of the tokens are unknown. Check the tokenizer and vocabulary.")
    if trust["training_texts"]:
        found.append(
            f"The model was trained on {trust['training_texts']:,} of these "
            f"{counted(data['analysed'], 'text')}. Texts that it has not seen are a fairer test."
        )
    if trust["ig"] and (unconverged := trust["ig"]["unconverged_texts"]):
        found.append(f"Integrated gradients did not converge on {counted(unconverged, 'text')}.")
    if trust["padding_attention"] > MUCH_PADDING:
        found.append(
            f"{trust['padding_attention']:.1%} of the attention falls on padding or markers."
        )
    if data["failed"]:
        found.append(f"Left out: {counted(data['failed'], 'text')}. {next(iter(data['failures']))}")
    if data["copies"] > 0.01 * data["analysed"]:
        found.append(f"Copies count once: {data['copies']:,} of the texts repeat another.")
    if data["blank_rows"]:
        found.append(f"Skipped: {counted(data['blank_rows'], 'empty row')}.")
    return found
