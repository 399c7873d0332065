// Every filter: its parts of the address, its name on the page, and the test that a text must pass.
// They follow the model in the left pane.

// With one model in both panes, any other model may be the one that differs.
function modelsDisagree(text, view) {
  const [left, right] = [resultOf(text, view.left), resultOf(text, view.right)];
  const classes = (result) => [...result.predictions].sort().join();
  return (left === right ? text.results : [right]).some((other) => classes(other) !== classes(left));
}

const ofResult = (test) => (view) => (text) => test(resultOf(text, view.left), view);
const chosenIn = (menu) => $(menu).selectedOptions[0].textContent;

function linkedName(view) {
  const [listed, total] = [view.only.split(",").length, Number(view.of)];
  const which = total > listed ? `the first ${number(listed)} of ${number(total)} ${nouns.examples}` : nouns.examples;
  return view.places ? `${which} whose map hides ${nouns.missed}“${view.mark}”` : `${which} with the cue “${view.mark}”`;
}

const FILTERS = [
  {
    keys: ["only", "of", "mark", "places"],
    name: linkedName,
    test(view) {
      const ids = new Set(view.only.split(","));
      return (text) => ids.has(String(text.id));
    },
  },
  {
    keys: ["label", "predicted"],
    name: (view) => `labelled ${data.classes[view.label]}, predicted ${data.classes[view.predicted]}`,
    // As in the table of predictions, a copy does not count.
    test: ofResult((result, view) => !result.copy && `${result.label} ${result.predictions[0]}` === `${view.label} ${view.predicted}`),
  },
  {
    keys: ["class"],
    name: () => `predicted ${chosenIn("class")}`,
    test: ofResult((result, view) => result.predictions.includes(Number(view.class))),
  },
  {
    keys: ["result"],
    name: () => `result: ${chosenIn("result")}`,
    test: (view) => (text) =>
      view.result === "disputed" ? modelsDisagree(text, view) : resultOf(text, view.left).correct === (view.result === "correct"),
  },
  {
    keys: ["map"],
    name: () => `map can be printed: ${chosenIn("map")}`,
    test: ofResult((result, view) => result.map?.level === view.map),
  },
  { keys: ["sampled"], name: () => `${nouns.examples} with every method`, test: () => (text) => !text.peaks.includes(null) },
  {
    keys: ["search"],
    name: (view) => `search: ${view.search}`,
    test(view) {
      const patterns = searchPatterns(view.search);
      return (text) => patterns.every((pattern) => searchedText(text).search(pattern) >= 0);
    },
  },
];

const cleared = (filters) => Object.fromEntries(filters.flatMap(({ keys }) => keys.map((key) => [key, ""])));
const NO_FILTERS = cleared(FILTERS);
const activeFilters = (view) => FILTERS.filter(({ keys }) => view[keys[0]]);

function passing(filters, view) {
  const tests = filters.map((filter) => filter.test(view));
  return data.texts.filter((text) => tests.every((test) => test(text)));
}

function textsOf(view) {
  const [key, sign] = view.sort.split(" ");
  const value = {
    id: (text) => text.id,
    length: (text) => text.steps ?? text.length,
    confidence: (text) => resultOf(text, view.left).confidence,
    value: (text) => resultOf(text, view.left).value,
    error: (text) => resultOf(text, view.left).error,
    agreement: (text) => tauOf(text, view.left, view.right),
  }[key];
  return passing(activeFilters(view), view).sort((a, b) => (value(a) === null) - (value(b) === null) || sign * (value(a) - value(b)));
}

// Why no text passes.
function causeOfNothing(view) {
  const filters = activeFilters(view);
  const alone = filters.find((filter) => !passing([filter], view).length);
  if (!alone) return `No ${nouns.example} passes all of these at once: ${filters.map((filter) => filter.name(view)).join("; ")}. Remove one of them.`;
  const hints = [
    alone.keys[0] === "search" && `A search finds whole ${hasTraces ? "parts of a name" : "words"}; put * after the start of one.`,
    view.result === "disputed" && alone.keys[0] === "result" && "The models in the two panes always predict the same.",
    data.total > data.texts.length && `This page holds only some of the run's ${nouns.examples}.`,
  ];
  return [`No ${nouns.example} passes the filter “${alone.name(view)}”.`, ...hints.filter(Boolean)].join(" ");
}
