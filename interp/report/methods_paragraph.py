"""A run's settings as the methods paragraph of a paper."""

from typing import NamedTuple

from interp.report.exports import latex_text
from interp.report.text import one_line
from interp.runs import wording
from interp.runs.summary import Summary

_WORKS = {
    "Adebayo et al. 2018": "Sanity Checks for Saliency Maps. NeurIPS.",
    "DeYoung et al. 2020": "ERASER: A Benchmark to Evaluate Rationalized NLP Models. ACL.",
    "Jain and Wallace 2019": "Attention is not Explanation. NAACL.",
    "Kokhlikyan et al. 2020": "Captum: A unified and generic model interpretability library for "
    "PyTorch. arXiv:2009.07896.",
    "Li et al. 2016": "Understanding Neural Networks through Representation Erasure. "
    "arXiv:1612.08220.",
    "Lundberg and Lee 2017": "A Unified Approach to Interpreting Model Predictions. NeurIPS.",
    "Ribeiro et al. 2016": "“Why Should I Trust You?”: Explaining the Predictions of Any "
    "Classifier. KDD.",
    "Serrano and Smith 2019": "Is Attention Interpretable? ACL.",
    "Sundararajan et al. 2017": "Axiomatic Attribution for Deep Networks. ICML.",
}
_CITED = {
    "ig": "Sundararajan et al. 2017",
    "loo": "Li et al. 2016",
    "lime": "Ribeiro et al. 2016",
    "kernel-shap": "Lundberg and Lee 2017",
    "gradient-shap": "Lundberg and Lee 2017",
}
_MEASURES = {
    "influence": "we took a {position}'s influence as the larger of its effect when {removed}, and "
    "when put back alone after the {positions} that integrated gradients ranked highest had been "
    "{removed} until the log-odds halved; we measured how much influence lay in the most attended "
    "5, 10 and 20% of {positions}, with weights too faint to see tied (recall), and how often the "
    "most influential {position} was faint or in the less attended half (blind spots)",
    "faithfulness": "we measured comprehensiveness and sufficiency (DeYoung et al. 2020)",
    "attention_tests": "we put permuted, adversarial (Jain and Wallace 2019), erased (Serrano and "
    "Smith 2019) and uniform weights in the attention's place",
    "randomisation": "we reinitialised the layers from the head down (Adebayo et al. 2018)",
}


class Methods(NamedTuple):
    paragraph: str
    references: list[str]

    def as_text(self) -> str:
        return "\n".join([self.paragraph, "", *self.references, ""])

    def as_latex(self) -> str:
        return "\n\n".join(map(latex_text, [self.paragraph, *self.references])) + "\n"


def _worded(phrase: str, summary: Summary) -> str:
    margin = (
        "the value's distance from that of an empty input"
        if wording.has_values(summary)
        else "the log-odds"
    )
    return wording.nouns_of(summary).fill(phrase.replace("the log-odds", margin))


def describe_methods(summary: Summary) -> Methods:
    """It names only what the run did."""
    model, data, settings = summary["model"], summary["data"], summary["settings"]
    nouns = wording.nouns_of(summary)
    methods = [
        wording.method_name(name) + (f" ({_CITED[name]})" if name in _CITED else "")
        for name in summary["methods"]
        if name not in ("attention", "random")
    ]
    sentences = [
        f"We analysed the attention of {model['name']} ({model['architecture']}) on "
        f"{wording.examples_of(summary, data['analysed'])} of {data['name']}, with attn-interp "
        f"{summary['versions']['attn-interp']}.",
        f"We explained the {wording.explained(summary)}, and compared the attention by Kendall's τ "
        f"with the size of the {nouns.forms['position']} scores of {', '.join(methods)}.",
    ]
    if "ig" in summary["methods"]:
        rule = (
            f"{settings['steps']} Gauss-Legendre nodes"
            if settings["steps"]
            else f"adaptive nodes to an estimated error of {100 * settings['tolerance']:g}%"
        )
        if summary["trust"]["captum_check"]:
            rule += ", and were checked against Captum (Kokhlikyan et al. 2020)"
        sentences.append(f"Integrated gradients started from {model['baseline']}, used {rule}.")
    ran = summary["measures"].keys() - summary["not_run"].keys()
    done = [
        summary["measures"][name].get("method", _worded(phrase, summary))
        for name, phrase in _MEASURES.items()
        if name in ran
    ]
    if done:
        sentences.append(
            f"On a sample of {wording.examples_of(summary, data['sampled'])}, {'; '.join(done)}."
        )
    if settings["fill"] and "influence" in ran:
        own, other = sorted(wording.FILLS, key=lambda fill: fill != settings["fill"])
        span = (
            wording.counted(settings["span"], "step")
            if settings["span"]
            else "a twelfth of the window"
        )
        sentences.append(
            f"Steps were replaced by {wording.FILLS[own]}, and for a second verdict by "
            f"{wording.FILLS[other]}. A step's effect was the mean over the spans of {span} that "
            "cover it, and attention was averaged over the same spans."
        )
    if wording.has_values(summary):
        deviation = wording.amount(summary, wording.effect_scale(summary))
        sentences.append(f"Thresholds were in standard deviations of the value ({deviation}).")
    if settings["growing_sample"]:
        sentences.append("The sample grew in stages, and could stop once the verdict was settled.")
    sentences.append(f"Intervals are {summary['intervals']}.")
    sentences.append(f"The seed was {settings['seed']}.")
    paragraph = one_line(" ".join(sentences))
    cited = [f"{work}. {title}" for work, title in _WORKS.items() if work in paragraph]
    return Methods(paragraph, cited)
