import sys
from dataclasses import replace
from typing import NamedTuple

import pandas as pd
import pytest

import interp
from interp.cli.main import main
from interp.data.builtin import imdb
from interp.measures import adversary
from tests.browsers import browser, visit  # noqa: F401
from tests.helpers import model_of, plain_model, random_texts

ADVERSARY_STEPS = adversary.STEPS


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["interp", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def no_report(monkeypatch):
    """Figures take most of a small run's time."""
    monkeypatch.setattr("interp.api.analysing.write_run_report", lambda *arguments: [])


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("interp.report.run_page.run_figures", lambda view: {})


@pytest.fixture(scope="session", autouse=True)
def _short_searches():
    """The search for other attention takes most of a small run. Its own tests undo this."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adversary, "STEPS", 20)
        yield


@pytest.fixture
def whole_searches(monkeypatch):
    monkeypatch.setattr(adversary, "STEPS", ADVERSARY_STEPS)


@pytest.fixture(scope="session")
def plain():
    return plain_model()


@pytest.fixture(scope="session")
def model(plain):
    return model_of(plain)


@pytest.fixture(scope="session")
def checkpoint(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoint") / "tiny.safetensors"
    interp.save(model, path)
    return path


@pytest.fixture(scope="session")
def labelled():
    return [(text, index % 2) for index, text in enumerate(random_texts(80))]


@pytest.fixture(scope="session")
def tampered_run(tmp_path_factory):
    """Of a model that has blind spots, and claims a repair that its name does not give away."""
    model = replace(interp.load("imdb-bigru", max_tokens=40), name="50% a_b--c")
    model.classifier.attention.vector.weight.data[:, ::2] *= -1
    reviews = imdb("test")
    frame = pd.DataFrame({"text": reviews.texts[:26], "label": reviews.labels[:26]})
    folder = tmp_path_factory.mktemp("tampered")
    return interp.analyze(model.marked_as_repaired(), frame, folder, formats=["tex", "pdf"])


@pytest.fixture(scope="session")
def run(model, labelled, tmp_path_factory):
    return interp.analyze(model, labelled, tmp_path_factory.mktemp("run"), sample=22)
