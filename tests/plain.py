"""Every architecture as people write it in plain torch. It shares no code with the product."""

import torch
from captum.attr import IntegratedGradients
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

ACTIVATIONS = {"none": lambda x: x, "tanh": torch.tanh, "relu": torch.relu}


class PlainModel(nn.Module):
    """`spec` is read only as a bag of settings. The padding id is 0."""

    def __init__(self, spec):
        super().__init__()
        self.spec = spec
        both = spec.directions != "forward"
        width = spec.hidden_size * (2 if spec.directions == "joined" else 1)
        self.words = nn.Embedding(spec.vocabulary_size, spec.embedding_size)
        self.rnn = getattr(nn, spec.cell.upper())(
            spec.embedding_size, spec.hidden_size, spec.layers, batch_first=True, bidirectional=both
        )
        if spec.attention_size:
            self.w = nn.Linear(width, spec.attention_size)
        if spec.score not in ("dot", "uniform"):
            self.v = nn.Linear(spec.attention_size or width, spec.hops)
        features = width * (
            (spec.hops if spec.hop_merge == "flatten" else 1) + (spec.head_query != "none")
        )
        if spec.dense_size:
            self.fc1 = nn.Linear(features, spec.dense_size)
        self.fc = nn.Linear(spec.dense_size or features, spec.outputs)

    def forward(self, ids):
        return self.from_embeddings(self.words(ids), ids != 0)

    def from_embeddings(self, x, real=None):
        """Logits and attention. Without `real`, the rows are taken to have no padding."""
        spec = self.spec
        if real is not None and spec.packed:
            packed = pack_padded_sequence(
                x, real.sum(1).cpu(), batch_first=True, enforce_sorted=False
            )
            h, last = self.rnn(packed)
            h = pad_packed_sequence(h, batch_first=True, total_length=x.shape[1])[0]
        else:
            h, last = self.rnn(x)
        last = last[spec.query == "cell"] if spec.cell == "lstm" else last
        if spec.directions == "summed":
            h, q = sum(h.chunk(2, dim=2)), last[-2] + last[-1]
        else:
            q = torch.cat([last[-2], last[-1]], 1) if spec.directions == "joined" else last[-1]
        scores = self.scores(h, q)
        if real is not None and spec.masked:
            scores = scores.masked_fill(~real[..., None], -1e9)
        weights = torch.softmax(scores, dim=1)
        context = torch.bmm(weights.transpose(1, 2), h)
        context = context.mean(1) if spec.hop_merge == "mean" else context.flatten(1)
        if spec.head_query != "none":
            context = torch.cat([context, q] if spec.head_query == "after" else [q, context], 1)
        context = ACTIVATIONS[spec.context_activation](context)
        if spec.dense_size:
            context = ACTIVATIONS[spec.dense_activation](self.fc1(context))
        return self.fc(context), weights.mean(2)

    def scores(self, h, q):
        match self.spec.score:
            case "dot":
                return torch.bmm(h, q[..., None]) / (h.shape[2] ** 0.5 if self.spec.scaled else 1)
            case "additive":
                return self.v(torch.tanh(self.w(h)))
            case "additive-relu":
                return self.v(torch.relu(self.w(h)))
            case "linear":
                return self.v(h)
            case "tanh-state":
                return self.v(torch.tanh(h))
            case "tanh-linear":
                return torch.tanh(self.v(h))
        return torch.zeros_like(h[..., :1])

    def classifier_names(self):
        """This model's parameters under the names that a checkpoint uses."""
        layers = {
            "words": "embedding",
            "w": "attention.project",
            "v": "attention.vector",
            "fc1": "head.dense",
            "fc": "head.out",
        }
        names = {}
        for key, tensor in self.state_dict().items():
            layer, name = key.split(".")
            if layer == "rnn":
                kind, place = name.split("_l")
                index = int(place[0]) * (1 + self.rnn.bidirectional) + place.endswith("reverse")
                names[f"encoder.rnns.{index}.{kind}_l0"] = tensor
            else:
                names[f"{layers[layer]}.{name}"] = tensor
        return names


def plain_twin(model):
    """A frozen plain model with the weights of one of ours."""
    plain = PlainModel(model.classifier.spec).eval().requires_grad_(False)
    for name, tensor in plain.classifier_names().items():
        tensor.copy_(model.classifier.state_dict()[name])
    return plain


def log_odds(logits, explained):
    if logits.shape[1] == 1:
        return logits[:, 0] * (1 if explained else -1)
    others = [index for index in range(logits.shape[1]) if index != explained]
    return logits[:, explained] - logits[:, others].logsumexp(1)


def predicted(logits):
    return int(logits[0, 0] > 0) if logits.shape[1] == 1 else int(logits.argmax())


def captum_scores(plain, ids, steps, reads_padding=False):
    """Logits, attention and integrated gradients of one text, the usual way."""
    spec, count = plain.spec, len(ids)
    padding = [0] * max(spec.pad_to - count, 0)
    row = torch.tensor([padding + list(ids) if spec.pad_side == "left" else list(ids) + padding])
    row = row.to(plain.words.weight.device)
    real = row != 0

    def run(x):
        return plain.from_embeddings(x, real.expand(len(x), -1) if spec.pad_to else None)

    with torch.no_grad():
        embedded, baseline = plain.words(row), plain.words(torch.zeros_like(row))
        baseline = baseline if reads_padding or not spec.packed else 0 * baseline
        logits, attention = run(embedded)
    explained = predicted(logits)
    scores = IntegratedGradients(lambda x: log_odds(run(x)[0], explained)).attribute(
        embedded, baseline, n_steps=steps
    )
    return (
        logits[0].cpu().numpy(),
        attention[real].cpu().numpy(),
        scores.sum(2)[real].detach().cpu().numpy(),
    )
