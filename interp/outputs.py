"""Writing a job's results so that nothing is lost.

A job may run for minutes, so `overwrite` is checked when it starts and again when it writes. What
has appeared since then is kept, and the results go to a free name beside it.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from interp.errors import InterpError
from interp.files import PathLike, require_apart, require_vacant, write_bytes

DRAFT = ".draft"


def _state(path: Path) -> tuple[int, ...] | None:
    """It changes when the file does."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _free_name_beside(path: Path) -> Path:
    names = (path.with_name(f"{path.stem}-{number}{path.suffix}") for number in count(2))
    return next(name for name in names if not name.exists())


def _diverted(intruder: Path, result: Path) -> InterpError:
    return InterpError(
        f"{intruder} appeared while this job ran, and was kept. The result is in {result}."
    )


class OutputFile:
    """A file that a job writes, once or several times. Call `finish` after the last."""

    def __init__(self, path: PathLike, overwrite: bool) -> None:
        self.wanted = self.path = Path(path)
        self._overwrite, self._written = overwrite, _state(self.path)
        require_vacant(self.path, overwrite)
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def write(self, content: bytes) -> None:
        is_anothers = _state(self.path) not in (None, self._written)
        if self.path.is_dir() or (is_anothers and not self._overwrite):
            self.path = _free_name_beside(self.wanted)
        write_bytes(self.path, content)
        self._written = _state(self.path)

    def finish(self) -> None:
        if self.path != self.wanted:
            raise _diverted(self.wanted, self.path)


class Draft:
    """New files for `folder`. They are written under `path`, and moved in when all are complete.

    `obsolete` are earlier files of the folder that go at that moment.
    """

    def __init__(self, folder: Path, overwrite: bool, inputs: Iterable[PathLike | None]) -> None:
        self.folder, self.path, self.obsolete = folder, folder / DRAFT, set[Path]()
        self._overwrite, self._inputs = overwrite, list(inputs)
        # Results lie at most one folder deep.
        self._before = {path: _state(path) for path in (*folder.glob("*"), *folder.glob("*/*"))}

    def publish(self, seal: str | None) -> None:
        """`seal` is the file that marks the folder as whole. It goes first, and comes last."""
        names = [path.relative_to(self.path) for path in self.path.rglob("*") if path.is_file()]
        targets = [self.folder / name for name in names]
        require_apart([*targets, *self.obsolete], self._inputs)
        for target in targets:
            is_anothers = _state(target) not in (None, self._before.get(target))
            if target.is_dir() or (is_anothers and not self._overwrite):
                beside = _free_name_beside(self.folder.resolve())
                raise _diverted(target, Path(shutil.move(self.path, beside)))
        for target in targets:
            target.parent.mkdir(exist_ok=True)
        if seal and Path(seal) in names:
            (self.folder / seal).unlink(missing_ok=True)
        for path in self.obsolete - set(targets):
            path.unlink(missing_ok=True)
        for name in sorted(names, key=lambda name: str(name) == seal):
            (self.path / name).replace(self.folder / name)


@contextmanager
def drafting(
    folder: Path, overwrite: bool, inputs: Iterable[PathLike | None] = (), seal: str | None = None
) -> Iterator[Draft]:
    """The caller has locked `folder`, and made sure that what it holds now may be replaced."""
    shutil.rmtree(folder / DRAFT, ignore_errors=True)
    draft = Draft(folder, overwrite, inputs)
    try:
        yield draft
        draft.publish(seal)
    finally:
        shutil.rmtree(draft.path, ignore_errors=True)
