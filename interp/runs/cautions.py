"""What a reader should know before relying on a verdict."""

from interp.errors import listing
from interp.runs.summary import Summary
from interp.runs.wording import amount, counted, examples_of, explained_error, nouns_of

LEAST_LABELLED, ENOUGH_LABELLED = 4, 30
FEW_CLUSTERS = 10
MANY_UNKNOWN, MANY_CURABLE, MUCH_PADDING = 0.15, 0.01, 0.005
TOO_MANY_UNKNOWN, TOO_MANY_FAILED = 0.5, 0.1


def find_cautions(summary: Summary) -> list[str]:
    """Sentences, the gravest first."""
    return [*setup_faults(summary), *summary["model"]["notes"], *_reservations(summary)]


def setup_faults(summary: Summary) -> list[str]:
    """Signs that the model is not being run as it was trained. No gate passes with any."""
    trust, found = summary["trust"], _at_chance(summary) + _no_better_than_the_mean(summary)
    tokens = counted(trust["tokens"], "token")
    if (share := trust["known_in_lower_case"] / trust["tokens"]) >= MANY_CURABLE:
        found.append(
            f"{share:.0%} of the {tokens} are unknown to the model only because of their capital "
            "letters. If it was trained on lower-case texts, lower-case them in the tokenizer "
            "(`lowercase=True`)."
        )
    if _unknown_share(summary) >= TOO_MANY_UNKNOWN:
        found.append(_unknown(summary))
    if _failed_share(summary) >= TOO_MANY_FAILED:
        found.append(_failed(summary))
    return found


def _unknown_share(summary: Summary) -> float:
    trust = summary["trust"]
    return (trust["unknown_tokens"] - trust["known_in_lower_case"]) / trust["tokens"]


def _unknown(summary: Summary) -> str:
    return (
        f"{_unknown_share(summary):.0%} of the {counted(summary['trust']['tokens'], 'token')} are "
        "unknown. Check the tokenizer and vocabulary."
    )


def _failed_share(summary: Summary) -> float:
    data = summary["data"]
    return data["failed"] / (data["failed"] + data["analysed"])


def _failed(summary: Summary) -> str:
    data = summary["data"]
    texts = examples_of(summary, data["failed"] + data["analysed"])
    return f"Left out: {data['failed']:,} of {texts}. {next(iter(data['failures']))}"


def _at_chance(summary: Summary) -> list[str]:
    accuracy, chance, classes = summary["accuracy"], summary["chance"], summary["model"]["classes"]
    if chance is None or accuracy["n"] < LEAST_LABELLED:
        return []
    mean, low = accuracy["mean"] or 0, accuracy["low"] or 0
    unclear = accuracy["n"] >= ENOUGH_LABELLED and low <= min(chance["accuracy"], 1 / len(classes))
    if mean > chance["accuracy"] + 1e-6 and not unclear:
        return []
    fault = (
        f"The model's accuracy, {mean:.0%} of {examples_of(summary, accuracy['n'])}, is no "
        f"better than chance ({chance['accuracy']:.0%})."
    )
    if chance["best_accuracy"] >= max(mean, chance["accuracy"]) + 0.2:
        return [
            f"{fault} Its classes may be swapped: in the order {listing(chance['best_order'])} it "
            f"would score {chance['best_accuracy']:.0%}. Check `classes=` and `labels=`."
        ]
    return [f"{fault} {_what_to_check(summary)}"]


def _what_to_check(summary: Summary) -> str:
    if summary["model"]["channels"]:
        return "Check the weights, the channels' order, their scaling and the labels."
    return "Check the weights, the vocabulary, the tokenizer and the labels."


def _no_better_than_the_mean(summary: Summary) -> list[str]:
    error = explained_error(summary)
    if not error or error["rmse"]["n"] < ENOUGH_LABELLED or (error["r_squared"] or 0) >= 0:
        return []
    return [
        f"The model's error on {examples_of(summary, error['rmse']['n'])}, "
        f"{amount(summary, error['rmse']['mean'])}, is larger than that of always giving the "
        f"labels' mean. {_what_to_check(summary)} Labels must be scaled as the outputs are."
    ]


def _reservations(summary: Summary) -> list[str]:
    data, trust, found = summary["data"], summary["trust"], []
    analysed, nouns = examples_of(summary, data["analysed"]), nouns_of(summary).forms
    if MANY_UNKNOWN < _unknown_share(summary) < TOO_MANY_UNKNOWN:
        found.append(_unknown(summary))
    if trust["training_texts"]:
        found.append(
            f"The model was trained on {trust['training_texts']:,} of these "
            f"{analysed}. {nouns['Examples']} that it has not seen are a fairer test."
        )
    if trust["ig"] and (unconverged := trust["ig"]["unconverged_texts"]):
        found.append(
            f"Integrated gradients did not converge on {examples_of(summary, unconverged)}."
        )
    if trust["padding_attention"] > MUCH_PADDING:
        found.append(
            f"{trust['padding_attention']:.1%} of the attention falls on padding or markers, on "
            f"average over {analysed}."
        )
    if 0 < _failed_share(summary) < TOO_MANY_FAILED:
        found.append(_failed(summary))
    if data["copies"] > 0.01 * data["analysed"]:
        found.append(
            f"Copies count once: {data['copies']:,} of the {nouns['examples']} repeat another."
        )
    if data["clusters"] and data["clusters"] < FEW_CLUSTERS:
        found.append(
            f"These {analysed} overlap, and come from only {data['clusters']} separate parts of "
            "the series. So the intervals are wide, and a longer series would narrow them."
        )
    if data["blank_rows"]:
        found.append(f"Skipped: {counted(data['blank_rows'], 'empty row')}.")
    return found
