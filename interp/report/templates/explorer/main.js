// Every change goes to the address first, and the page is then drawn from the address.

const panes = ["left", "right"].map((side) => new (hasTraces ? TracePane : Pane)(side, point, choose));
const list = new List((text) => go({ ...view, text: String(text.id), word: "" }, "arrow keys"));
let view = null;
let matches = [];
let lastGesture = null;

// Typing, or walking down the list, is one step for the Back button.
function go(next, gesture = null, section = "") {
  const address = addressOf(next, section);
  const goesOn = (gesture && gesture === lastGesture) || address === (location.hash || "#");
  history[goesOn ? "replaceState" : "pushState"]("seen", "", address);
  lastGesture = gesture;
  draw();
  if (!view.text && !section && matches.length) history.replaceState("seen", "", addressOf((view = shownView())));
}

// The view with its text named, which is otherwise the first in the list.
const shownView = () => ({ ...view, text: view.text || String(matches[0]?.id ?? "") });

function draw() {
  const [earlier, next] = [view, (view = viewAt(location.hash))];
  for (const id of ["search", ...MENUS]) if ($(id).value !== next[id]) $(id).value = next[id];
  $("sampled").checked = Boolean(next.sampled);
  if (!earlier || addressOf({ ...earlier, ...NO_CHOICE }) !== addressOf({ ...next, ...NO_CHOICE })) {
    matches = textsOf(next);
    list.fill(matches, next);
  }
  const text = next.text ? byId.get(next.text) : matches[0];
  list.choose(text);
  $("example").classList.toggle("empty", !text);
  $("nothing").hidden = Boolean(text);
  if (text) return show(text);
  $("nothing").textContent = next.text ? `This page does not hold that ${nouns.example}.` : causeOfNothing(next);
  for (const pane of panes) pane.empty();
}

function show(text) {
  const result = resultOf(text, view.left);
  const link = element("a", `${nouns.Example} ${text.id}`, { href: addressOf(shownView()), id: "link", tabIndex: -1 });
  $("heading").replaceChildren(link, ...(compares ? [] : [": ", element("bdi", result.outcome)]));
  const outcomes = data.sources.length > 2 ? data.sources.map((name, at) => `${name}: ${text.results[at].outcome}`) : [];
  const whose = compares ? `${data.sources[data.tracks[view.left].source]}: ` : "";
  $("facts").textContent = [...(hasTraces ? [text.pieces] : []), `${tauLabel(text, view)} between the panes`, whose + result.facts.join(" · "), ...outcomes].join(" · ");
  $("map-answer").textContent = whose + (result.map?.answer ?? `This ${nouns.example} is outside the sample, so its attention map was not judged.`);
  $("map-answer").className = result.map?.level ?? "muted";
  $("unconverged").hidden = !panes.some((pane) => resultOf(text, view[pane.side]).unconverged);
  $("readout").textContent = `Point at a ${nouns.unit} or tap it for its scores. In a ${nouns.example}, the arrow keys do the same.`;
  $("copied").textContent = "";
  for (const pane of panes) pane.fill(text, view);
  const found = panes[0].passage.querySelector("mark");
  if (found) scrollWithin(panes[0].passage, found);
  const chosen = panes[0].words[view.word] ? Number(view.word) : linkedPlace(text, view);
  if (chosen === null) return;
  point(chosen);
  scrollWithin(panes[0].passage, panes[0].words[chosen]);
}

// The chosen word joins the address, but is no step for the Back button.
function choose(at, from = null) {
  view = { ...shownView(), word: String(at) };
  history.replaceState("seen", "", addressOf(view));
  $("link").href = addressOf(view);
  point(at, from);
}

// `from` is the pane in which the word must come into sight, if it was not pointed at there.
function point(at, from = null) {
  for (const pane of panes) pane.point(at);
  if (from) {
    scrollWithin(from.passage, from.words[at]);
    from.words[at].scrollIntoView({ block: "nearest" });
  }
  const word = panes[0].words[at];
  const note = word.classList.contains("unknown") ? " (unknown to the model)" : "";
  const values = panes.filter((pane) => pane.scores).map((pane) => ` · ${pane.name} ${short(pane.scores[at], 3)}`);
  const details = hasTraces ? [element("br", []), element("small", (panes.findLast((pane) => pane.map) ?? panes[0]).detailsOf(at))] : [];
  $("readout").replaceChildren(element("b", element("bdi", panes[0].labelOf(at))), note, ...values, ...details);
}

// Brings into sight what an address is about: a section, or else the explorer's text.
function reveal(hash) {
  const section = sectionAt(hash);
  if (section) return section.scrollIntoView();
  if (!hash.includes("=")) return;
  $("controls").scrollIntoView();
  const passageStart = panes[0].passage.getBoundingClientRect().top;
  if ($("nothing").hidden && passageStart > 0.7 * innerHeight) $("example").scrollIntoView();
}

const sectionAt = (hash) => $(new URLSearchParams(hash.slice(1)).get("at") ?? hash.slice(1));

function followLink(event) {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const [hash, isInside] = [link.hash, $("explorer").contains(link)];
  const section = sectionAt(hash);
  if (section) go(view, null, section.id);
  else go(isInside ? viewAt(hash) : { ...viewAt(hash), left: view.left, right: view.right });
  if (!isInside) reveal(hash);
  else if (link.dataset.id && $("example").offsetLeft === $("list").offsetLeft) $("example").scrollIntoView();
  if (!isInside || !link.isConnected) moveFocus(section);
}

// The keyboard follows a link: to its section, or to the chosen text, or else to the search.
function moveFocus(section) {
  if (section) section.tabIndex = -1;
  const row = $("rows").querySelector('[tabindex="0"]');
  (section ?? row ?? $("search")).focus({ preventScroll: true });
}

async function copyLink() {
  go(shownView(), "copy");
  try {
    await navigator.clipboard.writeText(location.href);
    $("copied").textContent = "Copied.";
  } catch {
    $("copied").textContent = "The browser would not copy it. The address bar holds the link.";
  }
}

data.classes.forEach((name, index) => $("class").add(new Option(name, index)));
panes.forEach(({ side, passage }, index) => {
  data.tracks.forEach((track, number) => $(side).add(new Option(track.name, number)));
  // The text stays, even if another method would have put another first.
  $(side).oninput = () => go({ ...shownView(), [side]: $(side).value });
  passage.onscroll = () => {
    const other = panes[1 - index].passage;
    if (Math.abs(other.scrollTop - passage.scrollTop) > 1) other.scrollTop = passage.scrollTop;
  };
});
for (const id of ["search", "class", "result", "map", "sort"]) {
  $(id).oninput = () => go({ ...view, ...NO_CHOICE, [id]: $(id).value }, id === "search" ? "typing" : null);
}
$("sampled").oninput = () => go({ ...view, ...NO_CHOICE, sampled: $("sampled").checked ? "1" : "" });
const SHORTCUTS = {
  disagreements: { sort: "agreement 1" },
  mistakes: data.hasValues ? { sort: "error -1" } : { result: "wrong", sort: "confidence -1" },
  disputed: { result: "disputed" },
};
for (const [id, choice] of Object.entries(SHORTCUTS)) $(id).onclick = () => go({ ...view, ...NO_FILTERS, ...NO_CHOICE, ...choice });
$("copy").onclick = copyLink;

const labelled = data.texts.some((text) => (text.results[0].correct ?? text.results[0].error) !== null);
$("mistakes").hidden = !labelled;
$("result").parentElement.hidden = data.hasValues || (!labelled && !compares);
$("map").parentElement.hidden = $("map-answer").hidden = !data.texts.some((text) => text.results.some((result) => result.map));
$("sampled").parentElement.hidden = !data.texts.some((text) => text.peaks.includes(null));

// Back and Forward restore their own scroll position. An address that is new here has no state.
function arrive(isNew) {
  lastGesture = null;
  history.replaceState("seen", "");
  draw();
  if (isNew) reveal(location.hash);
}
addEventListener("click", followLink);
addEventListener("popstate", (event) => arrive(!event.state));
arrive(true);
$("explorer").dataset.ready = "";
