// One window under one method: its traces over the scores' shades. A unit is a column of steps.

const SVG = "http://www.w3.org/2000/svg";

// After the scores stand each row's lowest and highest value in each column, and then the maps.
function extrasOf(text) {
  const start = text.offset + pairsAmong(data.tracks.length) + text.peaks.filter((peak) => peak !== null).length * text.length;
  const size = text.rows.length * text.length;
  const maps = text.maps.map(([track, peak], at) => {
    const levels = numbers.subarray(start + (2 + at) * size, start + (3 + at) * size);
    return [track, { peak, cells: Array.from(levels, (level) => (level / data.levels) ** 3 * peak) }];
  });
  return { heights: Array.from(numbers.subarray(start, start + 2 * size), (level) => level / data.levels), maps: new Map(maps) };
}

class TracePane extends Pane {
  peakOf(text, track) {
    return extrasOf(text).maps.get(Number(track))?.peak ?? text.peaks[track];
  }

  labelOf(at) {
    const { stepsAColumn, steps } = this.text;
    const [first, last] = [at * stepsAColumn, Math.min((at + 1) * stepsAColumn, steps) - 1];
    return first === last ? `step ${number(first)}` : `steps ${number(first)} to ${number(last)}`;
  }

  // Each channel's value there, with its score if this method has one.
  detailsOf(at) {
    const { rows, ranges, length } = this.text;
    const parts = rows.map((name, row) => {
      const [cell, range] = [row * length + at, ranges[row]];
      const ends = range ? [0, 1].map((end) => short(range[0] + this.heights[2 * cell + end] * (range[1] - range[0]), 4)) : [];
      const score = this.map ? ` (${short(this.map.cells[cell], 2)})` : "";
      return `${name} ${[...new Set(ends)].join(" to ")}${score}`;
    });
    return parts.join(" · ");
  }

  draw(text, view, colourOf) {
    const { heights, maps } = extrasOf(text);
    Object.assign(this, { heights, map: maps.get(Number(view[this.side])) });
    this.words = Array.from({ length: text.length }, (_, at) => {
      const column = element("span", []);
      column.dataset.at = at;
      return column;
    });
    const names = text.rows.map((name) => element("bdi", name, { title: name }));
    const plot = element("div", [this.#shades(text, view, colourOf), this.#lines(text), element("div", this.words, { className: "columns" })], { className: "plot" });
    const ticks = [0, Math.floor((text.steps - 1) / 2), text.steps - 1].map((step, at) => element("small", `${at ? "" : "step "}${number(step)}`));
    const parts = [element("div", names, { className: "names" }), plot, element("div", ticks, { className: "ticks" })];
    this.passage.replaceChildren(element("div", parts, { className: "traces", style: `--rows: ${text.rows.length}` }));
  }

  #shades(text, view, colourOf) {
    const cells = this.map?.cells ?? this.scores ?? new Array(text.length).fill(0);
    const peak = this.peakOf(text, view[this.side]) || 1;
    const pixels = cells.flatMap((score) => [...colourOf(score), (255 * Math.abs(score)) / peak]);
    const canvas = element("canvas", [], { width: text.length, height: cells.length / text.length });
    canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels), text.length), 0, 0);
    return canvas;
  }

  #lines(text) {
    const ends = text.stepsAColumn > 1 ? [0, 1] : [0];
    const point = (row, at, end) => `${at + 0.5},${(row + 0.88 - 0.76 * this.heights[2 * (row * text.length + at) + end]).toFixed(3)}`;
    const lines = text.ranges.map((range, row) => (range ? `M${this.words.flatMap((_, at) => ends.map((end) => point(row, at, end))).join(" ")}` : ""));
    const [picture, path] = ["svg", "path"].map((tag) => document.createElementNS(SVG, tag));
    picture.setAttribute("viewBox", `0 0 ${text.length} ${text.rows.length}`);
    picture.setAttribute("preserveAspectRatio", "none");
    path.setAttribute("d", lines.join(""));
    picture.append(path);
    return picture;
  }
}
