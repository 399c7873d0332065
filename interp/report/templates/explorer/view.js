// A view is all that the explorer shows, as strings. The address is its only store.

const NO_FILTERS = { search: "", class: "", result: "", map: "", sampled: "", only: "", label: "", predicted: "", mark: "" };
const FIRST_VIEW = { text: "", left: "0", right: "1", sort: "id 1", ...NO_FILTERS };
const MENUS = ["left", "right", "class", "result", "map", "sort"];

function viewAt(hash) {
  const given = new URLSearchParams(hash.slice(1));
  const view = Object.fromEntries(Object.entries(FIRST_VIEW).map(([key, usual]) => [key, given.get(key) ?? usual]));
  for (const id of MENUS) {
    if (![...$(id).options].some((option) => option.value === view[id])) view[id] = FIRST_VIEW[id];
  }
  return view;
}

// A section that was jumped to joins the address, so that the jump does not lose the view.
function addressOf(view, section = "") {
  const changed = Object.entries(view).filter(([key, value]) => value !== FIRST_VIEW[key]);
  if (!changed.length) return `#${section}`;
  return `#${new URLSearchParams(section ? [...changed, ["at", section]] : changed)}`;
}

// With one model in both panes, any other model may be the one that differs.
function modelsDisagree(text, view) {
  const [left, right] = [resultOf(text, view.left), resultOf(text, view.right)];
  const classes = (result) => [...result.predictions].sort().join();
  return (left === right ? text.results : [right]).some((other) => classes(other) !== classes(left));
}

// Filters and confidence follow the model in the left pane.
function textsOf(view) {
  const patterns = searchPatterns(view.search);
  const only = view.only && new Set(view.only.split(","));
  const results = {
    "": () => true,
    correct: (result) => result.correct === true,
    wrong: (result) => result.correct === false,
    disputed: (_, text) => modelsDisagree(text, view),
  };
  const found = data.texts.filter((text) => {
    const result = resultOf(text, view.left);
    return (
      (!only || only.has(String(text.id))) &&
      (!view.label || (String(result.label) === view.label && String(result.predictions[0]) === view.predicted)) &&
      (!view.class || result.predictions.includes(Number(view.class))) &&
      results[view.result](result, text) &&
      (!view.map || result.map?.level === view.map) &&
      (!view.sampled || !text.peaks.includes(null)) &&
      patterns.every((pattern) => plainText(text).search(pattern) >= 0)
    );
  });
  const [key, sign] = view.sort.split(" ");
  const value = {
    id: (text) => text.id,
    length: (text) => text.length,
    confidence: (text) => resultOf(text, view.left).confidence,
    agreement: (text) => tauOf(text, view.left, view.right),
  }[key];
  return found.sort((a, b) => (value(a) === null) - (value(b) === null) || sign * (value(a) - value(b)));
}
