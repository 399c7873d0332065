"""The works that a methods paragraph may cite."""

from typing import NamedTuple


class Work(NamedTuple):
    authors: str  # As BibTeX takes them.
    year: int
    title: str
    venue: str

    @property
    def surnames(self) -> list[str]:
        return [author.partition(",")[0] for author in self.authors.split(" and ")]

    @property
    def key(self) -> str:
        return f"{self.surnames[0].lower()}{self.year}"

    @property
    def label(self) -> str:
        names = self.surnames
        return f"{' and '.join(names) if len(names) < 3 else f'{names[0]} et al.'} {self.year}"

    def as_text(self) -> str:
        return f"{self.label}. {self.title}{'' if self.title.endswith('?') else '.'} {self.venue}."

    def as_bibtex(self) -> str:
        is_preprint = self.venue.startswith("arXiv")
        title = self.title.replace("“", "``").replace("”", "''")
        fields = {
            "author": self.authors,
            "title": f"{{{title}}}",
            "howpublished" if is_preprint else "booktitle": self.venue,
            "year": self.year,
        }
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items())
        return f"@{'misc' if is_preprint else 'inproceedings'}{{{self.key},\n{lines}}}\n"


_NEURIPS = "Advances in Neural Information Processing Systems"
WORKS = (
    Work(
        "Adebayo, Julius and Gilmer, Justin and Muelly, Michael and Goodfellow, Ian and "
        "Hardt, Moritz and Kim, Been",
        2018,
        "Sanity Checks for Saliency Maps",
        _NEURIPS,
    ),
    Work(
        "DeYoung, Jay and Jain, Sarthak and Rajani, Nazneen Fatema and Lehman, Eric and "
        "Xiong, Caiming and Socher, Richard and Wallace, Byron C.",
        2020,
        "ERASER: A Benchmark to Evaluate Rationalized NLP Models",
        "Proceedings of ACL",
    ),
    Work(
        "Jain, Sarthak and Wallace, Byron C.",
        2019,
        "Attention is not Explanation",
        "Proceedings of NAACL",
    ),
    Work(
        "Kokhlikyan, Narine and Miglani, Vivek and Martin, Miguel and others",
        2020,
        "Captum: A unified and generic model interpretability library for PyTorch",
        "arXiv:2009.07896",
    ),
    Work(
        "Li, Jiwei and Monroe, Will and Jurafsky, Dan",
        2016,
        "Understanding Neural Networks through Representation Erasure",
        "arXiv:1612.08220",
    ),
    Work(
        "Lundberg, Scott M. and Lee, Su-In",
        2017,
        "A Unified Approach to Interpreting Model Predictions",
        _NEURIPS,
    ),
    Work(
        "Ribeiro, Marco Tulio and Singh, Sameer and Guestrin, Carlos",
        2016,
        "“Why Should I Trust You?”: Explaining the Predictions of Any Classifier",
        "Proceedings of KDD",
    ),
    Work(
        "Serrano, Sofia and Smith, Noah A.",
        2019,
        "Is Attention Interpretable?",
        "Proceedings of ACL",
    ),
    Work(
        "Sundararajan, Mukund and Taly, Ankur and Yan, Qiqi",
        2017,
        "Axiomatic Attribution for Deep Networks",
        "Proceedings of ICML",
    ),
)
