// A view is all that the explorer shows, as strings. The address is its only store.

const NO_CHOICE = { text: "", word: "" };
const FIRST_VIEW = { ...NO_CHOICE, left: "0", right: "1", sort: "id 1", ...NO_FILTERS };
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

// The position of the one word that a link is about in this text, if it names one.
function linkedPlace(text, view) {
  const place = view.places.split(",")[view.only.split(",").indexOf(String(text.id))];
  const at = Math.floor(place / (text.stepsAColumn ?? 1));
  return place && at < text.length ? at : null;
}

// For each character of the text, whether the search or a link marks it.
function marksOf(text, view) {
  const [string, place] = [plainText(text), linkedPlace(text, view)];
  if (hasTraces) return matched(string, searchPatterns(view.search));
  const phrase = place === null && view.mark.trim() ? [tokensPattern(view.mark.trim())] : [];
  const inside = matched(string, [...searchPatterns(view.search), ...phrase]);
  if (place === null) return inside;
  const pieces = text.pieces.split(SEPARATOR);
  const start = pieces.slice(0, 2 * place + 1).join("").length;
  return inside.fill(1, start, start + pieces[2 * place + 1].length);
}
