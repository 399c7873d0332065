import numpy as np
import pytest
import torch

import interp
from interp.models.presets import PRESETS
from interp.training.trainer import Trainer

SMALL = {
    "spec": {"hidden_size": 32, "embedding_size": 32},
    "learning_rate": 0.01,
    "epochs": 12,
    "batch_size": 16,
}


def topics(count=240):
    """Three classes in Chinese characters, each told by one character."""
    random, keys = np.random.default_rng(0), {"Cat": "猫", "dog": "狗", "FISH": "鱼"}
    labels = random.choice(list(keys), count)
    return [
        (
            "".join(random.permutation([keys[label], *random.choice(list("我你他的很好看是"), 4)])),
            label,
        )
        for label in labels
    ]


@pytest.mark.parametrize("arch", ["bilstm-dot", "bigru-additive"])
def test_the_toy_set(arch):
    model = interp.train(arch, "toy")
    assert model.origin["loss"] < 0.001 and model.classifier.spec.hidden_size == 8
    results = interp.explain(model, ["sorry i hate you", "i love you"])
    assert [model.classes[each.prediction] for each in results] == ["negative", "positive"]
    with pytest.raises(interp.InterpError, match="lacks 'adore' and has no unknown token"):
        interp.explain(model, "i adore you")


@pytest.mark.parametrize("arch", PRESETS)
def test_every_preset_learns_three_classes_from_characters(arch, tmp_path):
    model = interp.train(
        arch, topics(), tokenizer="characters", out=tmp_path / "m.safetensors", **SMALL
    )
    assert model.classes == ("cat", "dog", "fish")
    assert [
        each.prediction
        for each in interp.explain(model, ["我的猫很好", "他是狗你看", "鱼很好看的"], "attention")
    ] == [0, 1, 2]


def test_training_is_seeded():
    prints = [
        interp.train(
            "bilstm-dot", topics(40), tokenizer="characters", seed=seed, device="cpu", **SMALL
        ).fingerprint()
        for seed in (0, 0, 1)
    ]
    assert prints[0] == prints[1] != prints[2]


def test_validation_texts_are_never_trained_on(monkeypatch):
    seen, step = set(), Trainer.step
    monkeypatch.setattr(
        Trainer,
        "step",
        lambda self, texts, labels: (
            seen.update(int(text.values[0]) for text in texts) or step(self, texts, labels)
        ),
    )
    model = interp.train(
        "bilstm-dot", [(f"only{index % 50} word", index % 2) for index in range(100)], **SMALL
    )
    assert model.origin["validation_texts"] == 10 and len(seen) == 45 == len(model.vocabulary) - 3


def test_embeddings_start_from_the_file_and_padding_stays_zero(tmp_path):
    (tmp_path / "v.txt").write_text("猫 1 2 3\n")
    model = interp.train(
        "bigru-additive",
        topics(40),
        tokenizer="characters",
        embeddings=tmp_path / "v.txt",
        epochs=1,
        learning_rate=1e-6,
    )
    torch.testing.assert_close(
        model.network.vectors[model.vocabulary.ids["猫"]].cpu(),
        torch.tensor([1.0, 2, 3]),
        atol=1e-3,
        rtol=0,
    )
    assert not model.network.vectors[0].any()


def test_an_interruption_keeps_the_best_epoch(tmp_path):
    def interrupt(task, done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interp.train(
            "bilstm-dot",
            topics(),
            tokenizer="characters",
            out=tmp_path / "m.safetensors",
            progress=interrupt,
            **SMALL,
        )
    assert 1 <= interp.load(tmp_path / "m.safetensors").origin["epoch"] <= 6
    assert [path.name for path in tmp_path.iterdir()] == ["m.safetensors"]


def test_the_uniform_control(cli):
    assert (
        cli(
            "train",
            "--arch",
            "bigru-additive",
            "--data",
            "toy",
            "--epochs",
            3,
            "--uniform-attention",
            "--out",
            "u",
        ).code
        == 0
    )
    np.testing.assert_allclose(
        interp.explain(interp.load("u"), "i love you")[0].scores["attention"], 1 / 3
    )


@pytest.mark.parametrize(
    "data,message", [(["a", "b"], "different labels"), ([("a", 0), ("b", 1)], "too few")]
)
def test_data_that_cannot_be_trained_on(data, message):
    with pytest.raises(interp.InterpError, match=message):
        interp.train("bilstm-dot", data)


def test_the_toy_recipe_gives_way_to_the_users_settings():
    own = interp.train("bilstm-dot", "toy", epochs=2, learning_rate=0.05, spec={"hidden_size": 4})
    recipe = own.origin["recipe"]
    assert (recipe["learning_rate"], recipe["dropout"]) == (0.05, 0)
    assert (own.classifier.spec.hidden_size, own.classifier.spec.embedding_size) == (4, 3)
