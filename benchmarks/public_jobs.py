"""Jobs through the public names alone, so that any release can do them. A count of 0 warms up."""

import sys
import tempfile
from pathlib import Path


def use_checkout(folder):
    sys.path.insert(0, str(Path(folder).resolve()))
    import interp

    assert Path(interp.__file__).is_relative_to(sys.path[0])


def explain(checkpoint, count):
    import interp
    from interp.data.builtin import imdb

    results = interp.explain(interp.load(checkpoint), imdb("test").texts[: count or 4])
    return [each.scores["ig"] for each in results]


def analyze(checkpoint, count):
    import interp

    with tempfile.TemporaryDirectory() as folder:
        sizes = {"limit": count or 4, "sample": count // 3 or 2}
        run = interp.analyze(interp.load(checkpoint), "imdb", Path(folder) / "run", **sizes)
        return run.summary["data"]["analysed"]


def repair(checkpoint, rounds):
    import interp

    if not rounds:
        return explain(checkpoint, 0)
    return interp.repair(interp.load(checkpoint), "imdb", rounds=rounds).origin["repair"]["rounds"]
