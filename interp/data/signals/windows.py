"""Cuts a long table into windows, which are views of one array."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from interp import defaults, limits
from interp.data.cells import as_label
from interp.data.columns import NO_COLUMN, Column, plain
from interp.data.corpus import Label
from interp.data.example import Example
from interp.data.lazy import Lazy
from interp.data.signals import times
from interp.data.signals.arrays import spelled
from interp.data.signals.form import Form, as_numbers
from interp.data.signals.long_tables import find_column, numbers_in, read_frame
from interp.data.signals.recordings import Recordings, clusters_of
from interp.errors import InterpError, blaming, listing


@dataclass(frozen=True)
class Windows:
    """Windows of `length` rows of a table, one every `stride` rows. See docs/signals.md.

    The labels are those of the next `horizon` rows, or of the rows that many ahead if it is a list.
    With 0 they are those of the window's last row. `scale` is applied to the channels.
    """

    source: Any
    length: int
    stride: int | None = None
    channels: Sequence[Column] | None = None
    label_column: Column | Sequence[Column] | None = None
    horizon: int | Sequence[int] | None = None
    group_column: Column | None = None
    time_column: Column | None = None
    scale: Callable[[Any], Any] | None = None
    labels: Sequence[object] | None = None
    encoding: str = defaults.ENCODING

    def __post_init__(self) -> None:
        limits.require_range("length", self.length, 2, limits.TEXT_TOKENS)
        if self.stride is not None:
            limits.require_range("stride", self.stride, 1)
        for ahead in _listed(self.horizon):
            limits.require_range("horizon", ahead, 0, limits.TEXT_TOKENS)

    @property
    def path(self) -> Path | None:
        return Path(self.source) if isinstance(self.source, str | Path) else None

    def read(self, form: Form, model_channels: Sequence[str] = ()) -> Recordings:
        """Without `channels`, the model's are taken if the table has them."""
        wanted = [*_listed(self.channels), *self._label_columns]
        frame = read_frame(self.source, self.encoding, wanted)
        frame, groups, group_column = self._by_group(frame)
        is_first = np.diff(groups, prepend=-1) != 0
        if time := self._time_column(frame):
            times.require_sorted(frame[time], is_first)
        targets = [find_column(frame, each, "label_column") for each in self._label_columns]
        inputs = [
            [find_column(frame, each, "inputs") for each in columns]
            for columns in _input_columns(form)
        ]
        others = {group_column, time, *(name for each in inputs for name in each)}
        channels = self._channels(frame, model_channels, targets, others)
        ahead = self._rows_ahead(targets, channels, form.has_values)
        starts = self._starts(np.flatnonzero(is_first), len(frame), max(ahead, default=0))
        table = _Table(frame, channels, self.scale, starts, self.length)
        beside = [_numbers(frame, each) for each in inputs]

        def example(row: int) -> Example:
            own = tuple(each[table.lasts[row]].astype(np.float32) for each in beside)
            return Example(table.scaled[starts[row] : starts[row] + self.length], None, own)

        # On this timeline, windows of different groups never lie in one stretch.
        apart = starts + groups[starts] * self.length if self._overlaps else None
        corpus = Recordings(
            self.path.name if self.path else "table",
            Lazy(len(starts), lambda row: table.name(row, group_column, time)),
            [None] * len(starts),
            columns=table.columns(group_column, time),
            taken_from=_taken_from(channels, targets, ahead),
            items=Lazy(len(starts), example),
            clusters=clusters_of(apart, self.length, groups[starts] if group_column else None),
            channels=tuple(channels),
            starts=apart,
            length=self.length,
            unscaled=Lazy(len(starts), lambda row: table.raw[starts[row] :][: self.length]),
        )
        return table.labelled(corpus, targets, ahead, form.has_values) if targets else corpus

    @property
    def _overlaps(self) -> bool:
        return (self.stride or self.length) < self.length

    @property
    def _label_columns(self) -> list[Column]:
        return [each for each in _listed(self.label_column) if each != NO_COLUMN]

    def _by_group(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, NDArray, str | None]:
        """Each group's rows together, in their own order, and each row's group as a number."""
        if self.group_column is None:
            return frame, np.zeros(len(frame), np.int32), None
        name = find_column(frame, self.group_column, "group_column")
        groups = pd.factorize(frame[name])[0]
        if (groups < 0).any():
            raise InterpError(f"The column {name!r} is empty in row {groups.argmin() + 1:,}.")
        if (np.diff(groups) >= 0).all():
            return frame, groups, name
        order = np.argsort(groups, kind="stable")
        return frame.iloc[order], groups[order], name

    def _time_column(self, frame: pd.DataFrame) -> str | None:
        if self.time_column is None:
            return times.usual_time_column(frame)
        is_off = self.time_column == NO_COLUMN
        return None if is_off else find_column(frame, self.time_column, "time_column")

    def _channels(
        self, frame: pd.DataFrame, own: Sequence[str], targets: list[str], others: set[str | None]
    ) -> list[str]:
        has_own = own and set(map(plain, own)) <= set(map(plain, frame))
        if named := _listed(self.channels) or (own if has_own else ()):
            return [find_column(frame, each, "channels") for each in named]
        rest = [name for name in frame if name not in others and _holds_numbers(frame[name])]
        without = [name for name in rest if name not in targets]
        is_forecast = any(_listed(self.horizon)) or not without
        found = rest if (len(rest) == len(own) if own else is_forecast) else without
        if not found or (own and len(found) != len(own)):
            raise InterpError(
                f"The table has numbers in {listing(rest, 30) or 'no column'}. Name the "
                "model's channels with `channels=`, in its order."
            )
        return found

    def _rows_ahead(self, targets: list[str], channels: list[str], has_values: bool) -> list[int]:
        """How far each label lies past the window's last row."""
        read = [name for name in targets if name in channels]
        horizon = int(bool(read)) if self.horizon is None else self.horizon
        is_count = np.ndim(horizon) == 0 and has_values and horizon != 0
        ahead = list(range(1, int(horizon) + 1)) if is_count else _listed(horizon)  # type: ignore[arg-type]
        if read and 0 in ahead:
            raise InterpError(
                f"{listing(read)} is a channel, so each window would read its own label. Pass a "
                "`horizon=` of 1 or more, or leave it out of `channels=`."
            )
        return ahead if targets else []

    def _starts(self, firsts: NDArray, rows: int, ahead: int) -> NDArray[np.int64]:
        needed, stride = self.length + ahead, self.stride or self.length
        ends = np.append(firsts[1:], rows)
        if not rows or (longest := int((ends - firsts).max())) < needed:
            where = "the longest group" if self.group_column else "the table"
            raise InterpError(
                f"A window{' and its labels' if ahead else ''} take{'' if ahead else 's'} "
                f"{needed:,} rows, and {where} has {longest if rows else 0:,}."
            )
        pairs = zip(firsts, ends, strict=True)
        return np.concatenate([np.arange(first, end - needed + 1, stride) for first, end in pairs])


class _Table:
    """The channels of every row, as they were read and as the model takes them."""

    def __init__(
        self, frame: pd.DataFrame, channels: list[str], scale: Any, starts: NDArray, length: int
    ) -> None:
        self.frame, self.channels, self.starts = frame, channels, starts
        self.lasts, self.raw = starts + length - 1, _numbers(frame, channels)
        scaled = self.raw if scale is None else _scaled(self.raw, channels, scale)
        self.scaled, self.has_scale = np.ascontiguousarray(scaled, np.float32), scale is not None

    def name(self, row: int, group: str | None, time: str | None) -> str:
        first, last = self.starts[row], self.lasts[row]
        span = f"rows {first + 1:,} to {last + 1:,}"
        if time:
            span = f"{self.frame[time].iloc[first]} to {self.frame[time].iloc[last]}"
        return f"{group} {self.frame[group].iloc[first]}, {span}" if group else span

    def columns(self, group: str | None, time: str | None) -> pd.DataFrame:
        """What else the table says in each window's last row."""
        rest = [name for name in self.frame if name not in self.channels or name in (group, time)]
        found = self.frame.loc[:, ~self.frame.columns.duplicated()][list(dict.fromkeys(rest))]
        return found.iloc[self.lasts].reset_index(drop=True)

    def labelled(
        self, corpus: Recordings, targets: list[str], ahead: list[int], has_values: bool
    ) -> Recordings:
        corpus = replace(corpus, columns=corpus.columns.drop(columns=targets, errors="ignore"))
        if not has_values:
            cells = self.frame[targets].to_numpy()[self.lasts[:, None] + ahead]
            return replace(corpus, labels=spelled(cells.reshape(len(cells), -1), False))
        names = (_output_name(name, rows, len(targets) > 1) for rows in ahead for name in targets)
        corpus = replace(corpus, outputs=tuple(names))
        found = self._with_values(corpus, _numbers(self.frame, targets), ahead)
        if not (self.has_scale and set(targets) <= set(self.channels)):
            return found
        scaled = self.scaled[:, [self.channels.index(name) for name in targets]]
        other = replace(corpus, taken_from=f"{corpus.taken_from}, scaled as the channels are")
        return replace(found, rescaled=self._with_values(other, scaled, ahead))

    def _with_values(self, corpus: Recordings, values: NDArray, ahead: list[int]) -> Recordings:
        def at(offsets: NDArray) -> Sequence[Label]:
            return Lazy(
                len(corpus), lambda row: as_label(values[self.lasts[row] + offsets].ravel())
            )

        offsets = np.array(ahead)
        return replace(corpus, labels=at(offsets), naive=at(0 * offsets) if all(ahead) else ())


def _output_name(column: str, ahead: int, has_others: bool) -> str:
    if not ahead:
        return column
    return f"{column} t+{ahead}" if has_others else f"t+{ahead}"


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return [value] if np.ndim(value) == 0 else list(value)


def _input_columns(form: Form) -> list[tuple[str, ...]]:
    if lacking := [name for name in form.named("input") if name not in form.input_columns]:
        raise InterpError(
            f"The model takes {listing(lacking)} beside each window. Wrap it with `inputs=`, which "
            "names the table's columns for that."
        )
    return [form.input_columns[name] for name in form.named("input")]


def _numbers(frame: pd.DataFrame, names: Sequence[str]) -> NDArray:
    return np.column_stack([numbers_in(frame[name]) for name in names])


def _holds_numbers(column: pd.Series) -> bool:
    """By most of its first cells, so that one slip in a channel is reported and not passed over."""
    first = column[:200].dropna().astype(str).str.replace(",", ".")
    return bool(pd.to_numeric(first, errors="coerce").notna().mean() > 0.5)


def _scaled(raw: NDArray, channels: list[str], scale: Any) -> NDArray:
    function = getattr(scale, "transform", scale)
    # scikit-learn checks the names of columns, if it was fitted on some.
    knows_names = hasattr(getattr(function, "__self__", None), "feature_names_in_")
    remedy = "It must take an array [rows, channels], and give one of the same shape."
    with blaming("`scale=` failed", remedy):
        given = pd.DataFrame(raw, columns=channels) if knows_names else raw.copy()
        scaled = as_numbers(function(given), "The result of `scale=`")
    if scaled.shape != raw.shape:
        raise InterpError(f"`scale=` gave the shape {list(scaled.shape)}. {remedy}")
    return scaled


def _taken_from(channels: list[str], targets: list[str], ahead: list[int]) -> str:
    found = f"column{'s' if len(channels) > 1 else ''} {listing(channels)}"
    if not targets:
        return found
    rows = f"{ahead[0]}" if len(ahead) == 1 else f"{min(ahead)} to {max(ahead)}"
    when = f"{rows} row{'' if ahead == [1] else 's'} ahead" if any(ahead) else "in the last row"
    return f"{found}, labels from {listing(targets)} {when}"
