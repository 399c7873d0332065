"""Options that several commands share, each group as one dataclass."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from interp import defaults
from interp.engine.options import Options
from interp.training.recipes import Recipe

NOT_ACHIEVED = 3  # An exit status. 1 is bad input, and 2 a bad command line.

Text = str | None
Number = int | None
Texts = list[str] | None


def option(about: str, *names: str, metavar: str | None = None, default: object = None) -> Any:
    """`default` is only shown. What the user does not type is left to the API."""
    about = about if default is None else f"{about} Default: {default}.".lstrip()
    return typer.Option(*names, help=about, metavar=metavar, show_default=False)


Checkpoint = Annotated[
    str,
    typer.Argument(
        metavar="CKPT",
        help="A checkpoint, a .keras file, imdb-bilstm, imdb-bigru, toy-bilstm or events-bilstm.",
    ),
]
Arch = Annotated[str, option("bilstm-dot, bigru-additive or another preset.", metavar="PRESET")]
Overwrite = Annotated[bool, option("Replace what is already there.", "--overwrite")]
Methods = Annotated[Text, option("Such as attention,ig,loo.", metavar="A,B")]
Formats = Annotated[
    Text, option("Further formats: svg,pdf for figures, csv,tex for tables.", metavar="A,B")
]
OutFolder = Annotated[Path | None, option("The folder to write.", metavar="DIR")]
OutFile = Annotated[Path, option("The checkpoint to write.", metavar="CKPT")]
Encoding = Annotated[str, option("Of text files.", metavar="NAME", default=defaults.ENCODING)]
Seed = Annotated[Number, option("Of everything random.", default=Options.seed)]
Device = Annotated[
    Text, option("auto, cpu, cuda or cuda:N.", metavar="NAME", default=Options.device)
]
Unit = Annotated[Text, option("Of a regressor's values, such as MW.", metavar="NAME")]
Settings = Annotated[
    Texts,
    option("A choice of the spec, or an override for --module.", "--set", metavar="KEY=VALUE"),
]


@dataclass
class DataOptions:
    data: Annotated[
        str, option("toy, imdb, aclimdb, events, a file or a folder.", metavar="NAME|PATH")
    ]
    text_column: Annotated[
        Text, option("The column of texts, by name or from 1; several are joined.", metavar="NAME")
    ] = None
    label_column: Annotated[Text, option("The column of labels, or none.", metavar="NAME")] = None
    labels: Annotated[Text, option("The data's labels, in class order.", metavar="A,B")] = None
    encoding: Encoding = defaults.ENCODING
    split: Annotated[
        Text, option("Of imdb, aclimdb, events or a .npz file: train or test.", metavar="NAME")
    ] = None
    shorter_than: Annotated[Number, option("Use only texts of fewer tokens than this.")] = None


@dataclass
class WindowOptions:
    """For signals."""

    window: Annotated[Number, option("Cut a table into windows of this many rows.")] = None
    stride: Annotated[Number, option("Rows from one window to the next. Default: its length.")] = (
        None
    )
    channels: Annotated[
        Text, option("The channels' names, or the table's columns, in order.", metavar="A,B")
    ] = None
    horizon: Annotated[
        Text,
        option(
            "The labels are the next N rows; or with A,B or +A, those that far ahead.", metavar="N"
        ),
    ] = None
    group_column: Annotated[
        Text, option("Names each row's recording. No window crosses two.", metavar="NAME")
    ] = None
    time_column: Annotated[
        Text, option("Checked to be in order, or none. Default: by its name.", metavar="NAME")
    ] = None
    scale: Annotated[
        Text, option("Your fitted scaler, or a function of the rows.", metavar="FILE.py:NAME")
    ] = None


@dataclass
class OwnModelOptions:
    module: Annotated[
        Text,
        option(
            "Your class or factory, to load the weights into; for Keras, the file of your layers. "
            "Runs the file.",
            metavar="FILE.py:NAME",
        ),
    ] = None
    arg: Annotated[Texts, option("An argument of that class.", metavar="NAME=VALUE")] = None
    vocab: Annotated[Path | None, option("The vocabulary used in training.", metavar="FILE")] = None
    tokenizer: Annotated[
        Text,
        option(
            "whitespace, words, characters, keras, FILE.py:NAME, or a Hugging Face name or folder.",
            metavar="NAME",
        ),
    ] = None
    lowercase: Annotated[bool, option("Lower-case texts before splitting them.", "--lowercase")] = (
        False
    )
    classes: Annotated[Text, option("Class names, in the order of the outputs.", metavar="A,B")] = (
        None
    )
    task: Annotated[Text, option("single-label, multi-label or regression.", metavar="NAME")] = None
    outputs: Annotated[Text, option("Names for a regressor's outputs.", metavar="A,B")] = None
    unit: Unit = None
    reference: Annotated[
        Text,
        option("Training windows, for the channels' means. Default: the data.", metavar="PATH"),
    ] = None
    vectors: Annotated[
        Path | None,
        option("GloVe-format vectors, for a model without an embedding.", metavar="FILE"),
    ] = None
    example: Annotated[
        Text,
        option(
            "One batch as your code passes it, or a function that gives one.",
            metavar="FILE.py:NAME",
        ),
    ] = None
    inputs: Annotated[
        Texts,
        option("A further argument of the module, and its columns.", "--input", metavar="NAME=A,B"),
    ] = None
    sentences: Annotated[
        Text, option("Splits a text, for a hierarchical module.", metavar="FILE.py:NAME")
    ] = None
    letters: Annotated[
        Text,
        option("The letters' vocabulary, or a function that spells.", metavar="FILE[.py:NAME]"),
    ] = None
    settings: Settings = None
    pad_token: Annotated[Text, option("Default: found by its spelling.", metavar="TOKEN|none")] = (
        None
    )
    unknown_token: Annotated[
        Text, option("Default: found by its spelling.", metavar="TOKEN|none")
    ] = None
    start_token: Annotated[Text, option("Put before every text.", metavar="TOKEN")] = None
    end_token: Annotated[Text, option("Put after every text.", metavar="TOKEN")] = None
    max_tokens: Annotated[Number, option("Read only this many tokens of a text.")] = None

    @property
    def files(self) -> list[Path | str | None]:
        """Those that the options name."""
        references = filter(
            None, (self.module, self.tokenizer, self.example, self.sentences, self.letters)
        )
        return [
            self.vocab,
            self.vectors,
            self.reference,
            *(each.rpartition(":")[0] or each for each in references),
        ]


@dataclass
class EngineOptions:
    steps: Annotated[Number, option("Fixed Gauss-Legendre nodes. Default: adaptive.")] = None
    tolerance: Annotated[
        float | None, option("Estimated error to reach.", default=Options.tolerance)
    ] = None
    max_nodes: Annotated[Number, option("Node budget of a text.", default=Options.max_nodes)] = None
    baseline: Annotated[
        Text, option("auto, pad, zero, unknown or mean.", metavar="NAME", default=Options.baseline)
    ] = None
    target: Annotated[
        Text, option("log-odds, logit or probability.", metavar="NAME", default=Options.target)
    ] = None
    target_class: Annotated[
        Text,
        option(
            "The class to explain, or label. Default: the prediction.", "--class", metavar="NAME"
        ),
    ] = None
    against: Annotated[
        Text, option("The class to set it against, or label. Default: all others.", metavar="NAME")
    ] = None
    engine: Annotated[
        Text, option("auto, fused or captum.", metavar="NAME", default=Options.engine)
    ] = None
    device: Device = None
    seed: Seed = None
    span: Annotated[
        Number, option("Steps of a signal that are replaced at once. Default: a twelfth of them.")
    ] = None
    fill: Annotated[
        Text, option("What replaces them: mean or line.", metavar="NAME", default="mean")
    ] = None


@dataclass
class RecipeOptions:
    """The settings in which the recipes of `train` and `plant` are alike."""

    embeddings: Annotated[
        Text, option("glove.6B.100d (a download), or a file in its format.", metavar="NAME|PATH")
    ] = None
    tokenizer: Annotated[
        Text,
        option("words, whitespace or characters.", metavar="NAME", default=Recipe.usual_tokenizer),
    ] = None
    batch_size: Annotated[Number, option("", default=Recipe.batch_size)] = None
    learning_rate: Annotated[float | None, option("", default=Recipe.learning_rate)] = None
    vocabulary_size: Annotated[Number, option("", default=Recipe.vocabulary_size)] = None
    spec: Settings = None
    seed: Seed = None
    device: Device = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options of the command itself."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in parameters.items() if is_dataclass(each.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def regrouped(**values: Any) -> None:
        built = {
            name: group(**{key: values.pop(key) for key in fields[name]})
            for name, group in groups.items()
        }
        command(**values, **built)

    flat = [
        each for name, own in parameters.items() for each in fields.get(name, {name: own}).values()
    ]
    keywords = [each.replace(kind=each.KEYWORD_ONLY) for each in flat]
    vars(regrouped)["__signature__"] = inspect.Signature(keywords)
    regrouped.__annotations__ = {each.name: each.annotation for each in flat}
    return regrouped
