"""The settings of one run, or of several, as the methods paragraph of a paper."""

from collections.abc import Mapping
from typing import NamedTuple

from interp.measures import levels
from interp.report.exports import latex_text
from interp.report.references import WORKS, Work
from interp.report.text import one_line
from interp.runs import wording
from interp.runs.pooling import pool_seeds
from interp.runs.summary import Summary

_CITED = {
    "ig": "Sundararajan et al. 2017",
    "loo": "Li et al. 2016",
    "lime": "Ribeiro et al. 2016",
    "kernel-shap": "Lundberg and Lee 2017",
    "gradient-shap": "Lundberg and Lee 2017",
}
_INFLUENCE = (
    "A {unit}'s influence was the change in the {target} when it was {removed}. To find repeated "
    "evidence, the {units} that integrated gradients ranked highest were also {removed} together, "
    "until {margin} had halved, and put back one at a time; the larger change counted. Recall is "
    "the influence held by the most attended 5, 10 and 20% of {units}, scaled so that a random "
    "ranking scores 0 and the best one 1. Weights too faint to see counted as tied. A blind spot "
    "is a {example} whose most influential {unit} had a faint weight, or was in the less attended "
    "half. {Examples} in which no {unit} stood out were left out of both."
)
_THRESHOLDS = (
    f"We call attention faithful if its mean recall is at least {levels.GOOD_RECALL}, blind spots "
    f"are under {levels.FEW_BLIND_SPOTS:.0%}, and no single overlooked {{unit}} decides "
    f"{levels.DECIDING_SHARE:.0%} of the predictions. We call it unfaithful if recall is under "
    f"{levels.POOR_RECALL}, if blind spots reach {levels.MANY_BLIND_SPOTS:.0%}, or if it is "
    "uniform or depends on position alone. Otherwise we call it partly faithful. These thresholds "
    "are conventions."
)
_FURTHER = {
    "faithfulness": "measured comprehensiveness and sufficiency (DeYoung et al. 2020)",
    "attention_tests": "put permuted and adversarial (Jain and Wallace 2019), erased (Serrano and "
    "Smith 2019) and uniform weights in the attention's place",
    "randomisation": "reinitialised the layers from the last to the first (Adebayo et al. 2018)",
}
_REPAIR = (
    "After its training, {name} was repaired: it was fine-tuned to keep its predictions, to attend "
    "where integrated gradients place the evidence, and to ignore the {units} that it does not "
    "attend to. Its attention was thus optimised for faithfulness, and its results do not hold for "
    "the original model."
)


class Methods(NamedTuple):
    paragraph: str

    @property
    def works(self) -> list[Work]:
        return [work for work in WORKS if work.label in self.paragraph]

    def as_text(self) -> str:
        return "\n".join([self.paragraph, "", *(work.as_text() for work in self.works), ""])

    def as_latex(self) -> str:
        text = latex_text(self.paragraph)
        for work in self.works:
            text = text.replace(f" ({work.label})", f"~\\cite{{{work.key}}}")
        return text + "\n"


def describe_methods(summaries: Mapping[str, Summary]) -> Methods:
    """It names only what the runs did. What holds for only some of them follows their names."""
    names, first = list(summaries), next(iter(summaries.values()))
    data = _by_run({name: wording.data_of(each) for name, each in summaries.items()})
    versions = sorted({each["versions"]["attn-interp"] for each in summaries.values()})
    sentences = [
        f"We tested whether the attention of {_models(summaries)} reflects what drives "
        f"{'their' if names[1:] else 'its'} predictions, on {data}, with attn-interp "
        f"{wording.joined(versions)}."
    ]
    if repaired := [name for name in names if wording.is_repaired(summaries[name])]:
        forms = wording.nouns_of(first).forms
        sentences += [_REPAIR.format(name=name, **forms) for name in repaired]
    sentences += [
        f"{wording.joined(seeds['runs'])} have one architecture, and were pooled as its seeds."
        for seeds in pool_seeds(summaries)
    ]
    owners: dict[str, list[str]] = {}
    for name, summary in summaries.items():
        for sentence in _procedure(summary):
            owners.setdefault(sentence, []).append(name)
    sentences += [sentence for sentence, own in owners.items() if own == names]
    sentences += _sample(summaries)
    sentences += [f"For {wording.joined(own)}: {x}" for x, own in owners.items() if own != names]
    return Methods(one_line(" ".join(sentences)))


def _sample(summaries: Mapping[str, Summary]) -> list[str]:
    sizes = {}
    for name, summary in summaries.items():
        sampled, judged = summary["data"]["sampled"], summary["verdict"]["recall"]["n"]
        left_out = f" ({sampled - judged:,} left out)" if 0 < judged < sampled else ""
        if sampled:
            sizes[name] = wording.examples_of(summary, sampled) + left_out
    if not sizes:
        return []
    sentences = [f"These tests used a sample of {_by_run(sizes)}."]
    if any(each["settings"]["growing_sample"] for each in summaries.values()):
        sentences.append("The sample could grow in stages, until the verdict was settled.")
    return sentences


def _by_run(values: Mapping[str, str]) -> str:
    if len(set(values.values())) == 1:
        return next(iter(values.values()))
    return wording.joined([f"{value} for {name}" for name, value in values.items()])


def _models(summaries: Mapping[str, Summary]) -> str:
    """A wrapped module that no spec describes has no architecture to name."""
    kinds = {name: each["model"]["architecture"] for name, each in summaries.items()}
    notes = {name: "" if "user's own" in kind else f" ({kind})" for name, kind in kinds.items()}
    if len(set(notes.values())) == 1:
        return wording.joined(list(notes)) + next(iter(notes.values()))
    return wording.joined([name + note for name, note in notes.items()])


def _procedure(summary: Summary) -> list[str]:
    settings, nouns = summary["settings"], wording.nouns_of(summary)
    ran = summary["measures"].keys() - summary["not_run"].keys()
    methods = [
        wording.method_name(name) + (f" ({_CITED[name]})" if name in _CITED else "")
        for name in summary["methods"]
        if name not in ("attention", "random")
    ]
    sentences = [
        f"We attributed the {wording.explained(summary)} to the {nouns.unit}s by "
        f"{wording.joined(methods)}, and compared the size of those scores with the attention by "
        "Kendall's τ."
    ]
    if "ig" in summary["methods"]:
        sentences.append(_integration(summary))
    if "influence" in ran:
        sentences += _verdict(summary)
    if further := [phrase for name, phrase in _FURTHER.items() if name in ran]:
        sentences += [f"We also {further[0]}.", *(f"We {phrase}." for phrase in further[1:])]
    if wording.has_values(summary):
        sentences.append("Changes were judged in standard deviations of the predicted value.")
    seed = f"The analysis used the random seed {settings['seed']}."
    return [*sentences, f"Intervals are {summary['intervals']}.", seed]


def _integration(summary: Summary) -> str:
    steps, tolerance = summary["settings"]["steps"], summary["settings"]["tolerance"]
    rule = f"adaptive quadrature to an estimated error of {100 * tolerance:g}%"
    rule = f"{steps} Gauss-Legendre nodes" if steps else rule
    sentence = f"Integrated gradients started from {summary['model']['baseline']} and used {rule}"
    if summary["trust"]["captum_check"]:
        return f"{sentence}; they were checked against Captum (Kokhlikyan et al. 2020)."
    return f"{sentence}."


def _verdict(summary: Summary) -> list[str]:
    settings, nouns = summary["settings"], wording.nouns_of(summary)
    if earlier := summary["measures"]["influence"].get("method"):
        return [f"For the verdict, {earlier}."]
    margin, target = "the log-odds", settings["target"]
    if wording.has_values(summary):
        margin, target = "the value's distance from that of a blank input", "predicted value"
    sentences = [_INFLUENCE.format(margin=margin, target=target, **nouns.forms)]
    if fill := settings["fill"]:
        own, other = sorted(wording.FILLS, key=lambda each: each != fill)
        sentences.append(
            f"Steps were replaced by {wording.FILLS[own]}, and for a second verdict by "
            f"{wording.FILLS[other]}."
        )
        if (span := settings["span"]) != 1:
            width = f"{span} steps" if span else "a twelfth of the window"
            sentences.append(
                f"That was done in spans of {width}, over which influence and attention were "
                "both averaged."
            )
    return [*sentences, nouns.fill(_THRESHOLDS)]
