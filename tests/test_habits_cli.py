"""Modules with published habits, given to the command line."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import interp
from tests import habits
from tests.habits import built, run_own_way
from tests.helpers import WORDS
from tests.test_habits import TEXTS

pytestmark = pytest.mark.usefixtures("no_report")


class TestOnTheCommandLine:
    @pytest.fixture
    def command(self, cli, tmp_path):
        (tmp_path / "mine.py").write_text("from tests.habits import *\nGRID = BATCH[None]\n")
        (tmp_path / "vocab.txt").write_text("\n".join(WORDS))

        def run(name, kind, *arguments):
            torch.save(built(kind).state_dict(), "w.pt")
            own = f"--module mine.py:{kind.__name__} --vocab vocab.txt --tokenizer whitespace"
            outcome = cli(name, "w.pt", *own.split(), *arguments)
            assert outcome.code == 0, outcome.err
            return outcome.out

        return run

    @pytest.mark.parametrize(
        "kind,flags",
        [
            (habits.ExtraFeatures, "--input feats=age,stars --column age=0.5 --column stars=-2"),
            (habits.Document, "--example mine.py:GRID --sentences mine.py:in_threes"),
            (habits.AttentionPerLabel, "--task multi-label"),
            (habits.ReadsVectors, "--vectors vectors.txt"),
        ],
    )
    def test_explain(self, command, kind, flags):
        module = built(kind)
        pd.DataFrame(module.table.weight.detach(), WORDS).to_csv(
            "vectors.txt", sep=" ", header=False
        )
        (ours,) = json.loads(command("explain", kind, TEXTS[0], "--json", *flags.split()))
        np.testing.assert_allclose(
            ours["logits"], run_own_way(module, np.arange(3, 10))[0].detach(), atol=1e-5
        )

    def test_the_data_settles_the_task_and_fills_inputs(self, command):
        pd.DataFrame({"text": TEXTS, "labels": [[0, 2]] * 4, "age": 0.5, "stars": -2}).to_parquet(
            "a.parquet"
        )
        for kind, flags in (
            (habits.AttentionPerLabel, ()),
            (habits.ExtraFeatures, ("--input", "feats=age,stars")),
        ):
            command(
                "analyze",
                kind,
                "--data",
                "a.parquet",
                "--sample",
                0,
                "--out",
                kind.__name__,
                *flags,
            )
            assert interp.Run(kind.__name__).summary["model"]["task"] == "multi-label"

    def test_weights_without_an_embedding_or_attention(self, cli, plain):
        state = plain.state_dict()
        pd.DataFrame(state.pop("words.weight"), WORDS).to_csv("vectors.txt", sep=" ", header=False)
        pd.Series(WORDS).to_csv("vocab.txt", index=False, header=False)
        torch.save(state, "w.pt")
        arguments = (
            "import w.pt --preset bilstm-dot --vocab vocab.txt --tokenizer words --out m".split()
        )
        assert "--vectors" in cli(*arguments).err
        assert (
            "cannot show whether the model had attention"
            in cli(*arguments, "--vectors", "vectors.txt").out
        )
        (ours,) = interp.explain(interp.load("m"), TEXTS[0])
        np.testing.assert_allclose(
            ours.logits, plain(torch.arange(3, 10)[None])[0][0].detach(), atol=1e-5
        )
