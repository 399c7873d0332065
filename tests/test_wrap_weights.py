"""Weights as people hand them to `wrap`, and as they get them back."""

import argparse
import itertools
import json

import numpy as np
import pytest
import torch
from torch import nn

import interp
from interp.measures.randomisation import randomised_models
from tests import habits, strangers
from tests.habits import built, run_own_way, wrapped
from tests.helpers import TEXTS, WORDS, encode, random_texts

pytestmark = [
    pytest.mark.usefixtures("no_report"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


class Nested(nn.Module):
    def __init__(self, name):
        super().__init__()
        self.add_module(name, built(habits.PoolsTanh))

    def forward(self, ids):
        return next(self.children())(ids)


class TestWeights:
    def test_a_forward_that_is_a_closure_runs_on_the_copy(self):
        module = strangers.DropsWeights().train()
        model = interp.wrap(module, vocab=strangers.TOKENS, tokenizer=str.split, pad_to=0)
        frame = model.batch([encode(model, "w1 w2 w3").example]).frame("cpu")
        logits = {stage: each.network(frame).logits for stage, each in randomised_models(model, 0)}
        assert (logits["attention"] - logits["encoder"]).abs().max() > 1e-3 and module.training

    def test_a_call_that_reaches_for_the_original_is_refused(self):
        module = built(habits.Plain)
        with pytest.raises(interp.InterpError, match=r"still uses the original's 'head\.weight'"):
            wrapped(module, call=lambda own, ids, *_: module.head(own.pool(own.states(ids))))

    @pytest.mark.parametrize("key", ["loss.weight", "criterion.weight", "class_weights"])
    def test_the_weights_of_the_loss_are_no_layer(self, key, plain, tmp_path):
        torch.save(plain.state_dict() | {key: torch.tensor([1.0, -3.0])}, tmp_path / "w.pt")
        options = {"preset": "bilstm-dot", "vocab": WORDS, "tokenizer": "whitespace"}
        options["settings"] = {"dense_activation": "none"}
        if key == "class_weights":
            with pytest.raises(interp.InterpError, match="no place for 'class_weights'"):
                interp.import_weights(tmp_path / "w.pt", **options)
            options["ignore"] = [key]
        (ours,) = interp.explain(interp.import_weights(tmp_path / "w.pt", **options), TEXTS[0])
        np.testing.assert_allclose(
            ours.logits, plain(torch.arange(3, 10)[None])[0][0].detach(), atol=1e-5
        )

    @pytest.mark.parametrize(
        "child,prefix",
        [("model", "model._orig_mod."), ("module", "module."), ("module", "module.module.")],
    )
    def test_keys_of_compiled_and_parallel_parts_load(self, child, prefix, cli, tmp_path):
        module = built(habits.PoolsTanh)
        module.head.bias.data += 1
        torch.save(module.state_dict(prefix=prefix) | {"loss.weight": torch.ones(3)}, "w.pt")
        (tmp_path / "mine.py").write_text("from tests.test_wrap_weights import Nested")
        (tmp_path / "vocab.txt").write_text("\n".join(WORDS))
        own = f"--module mine.py:Nested --arg name={child} --vocab vocab.txt --tokenizer whitespace"
        outcome = cli("explain", "w.pt", TEXTS[0], "--json", *own.split())
        logits = json.loads(outcome.out)[0]["logits"]
        np.testing.assert_allclose(
            logits, run_own_way(module, np.arange(3, 10))[0].detach(), atol=1e-5
        )

    @pytest.mark.parametrize(
        "wrapper", [nn.DataParallel, lambda each: torch.compile(each, backend="eager")]
    )
    def test_the_state_dict_loads_back_into_a_wrapper(self, wrapper):
        given, other = wrapper(built(habits.Plain)), wrapper(habits.Plain())
        other.load_state_dict(interp.wrap(given, vocab=WORDS, tokenizer=str.split).state_dict())
        assert all(map(torch.equal, given.parameters(), other.parameters(), strict=True))

    @pytest.mark.parametrize("how", ["flag", "no_grad"])
    def test_a_repair_leaves_frozen_parameters(self, how, monkeypatch):
        class Shields(habits.PoolsTanh):
            def states(self, ids):
                with torch.set_grad_enabled(how != "no_grad" and torch.is_grad_enabled()):
                    return super().states(ids)

        monkeypatch.setattr("interp.repairing.search.STEPS", 5)
        merits = itertools.count(0, -1)  # The tuned model is asked about first, and so wins.
        monkeypatch.setattr("interp.repairing.search._merit", lambda found: next(merits))
        monkeypatch.setattr("interp.repairing.search.LEAST_RECALL", 2)
        monkeypatch.setattr("interp.repairing.search.MOST_LOSS", 1)
        module = built(Shields)
        module.rnn.requires_grad_(how != "flag")
        tuned = interp.repair(wrapped(module, pad_to=0), random_texts(130), rounds=1).state_dict()
        changed = {
            key.split(".")[0]
            for key, each in module.state_dict().items()
            if not each.equal(tuned[key])
        }
        assert changed == {"score", "head"}

    def test_whole_numbers_are_named_as_the_cause(self, plain, tmp_path):
        state = {key: (100 * each).to(torch.int8) for key, each in plain.state_dict().items()}
        torch.save(state, tmp_path / "w.pt")
        quantised = torch.ao.quantization.quantize_dynamic(built(habits.Plain), {nn.Linear})
        torch.save(quantised.state_dict(), tmp_path / "q.pt")
        for name in ("w.pt", "q.pt"):
            with pytest.raises(interp.InterpError, match="quantised to whole numbers"):
                interp.import_weights(tmp_path / name, preset="bilstm-dot", vocab=WORDS)
        with pytest.raises(interp.InterpError, match="quantised to whole numbers"):
            wrapped(quantised)

    def test_reading_a_file_leaves_the_users_safe_globals(self, plain, tmp_path):
        torch.save(plain.state_dict(), tmp_path / "w.pt")
        with torch.serialization.safe_globals([argparse.Namespace]):
            interp.describe(tmp_path / "w.pt")
            assert argparse.Namespace in torch.serialization.get_safe_globals()
