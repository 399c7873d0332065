// Users' text reaches the page only as text nodes, never as markup.
(async () => {
  const $ = (id) => document.getElementById(id);
  const PAGE = 60;

  function decode(id) {
    const binary = atob($(id).textContent);
    const bytes = new Uint8Array(binary.length);
    for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
    return bytes;
  }

  function element(tag, content, attributes = {}) {
    const made = Object.assign(document.createElement(tag), attributes);
    made.append(...[content].flat());
    return made;
  }

  const unzipped = new Blob([decode("packed-texts")]).stream().pipeThrough(new DecompressionStream("gzip"));
  const data = await new Response(unzipped).json();
  const levels = new Int16Array(decode("packed-scores").buffer);
  const byId = new Map(data.texts.map((text) => [String(text.id), text]));
  const panes = [...document.querySelectorAll(".pane")].map((pane) => ({
    choice: pane.querySelector("select"),
    legend: pane.querySelector(".legend"),
    passage: pane.querySelector(".passage"),
  }));
  let matches = [];
  let current = null;
  let only = null;

  const plain = (text) => (text.plain ??= text.pieces.replaceAll("\x1f", ""));
  const shade = (colour, strength) => `rgb(${data.colours[colour].join(" ")} / ${strength})`;
  const tau = (text) => `τ ${text.agreement === null ? "undefined" : text.agreement.toFixed(2)}`;
  const linkTo = (text) => `#text=${text.id}&left=${panes[0].choice.value}&right=${panes[1].choice.value}`;

  function scoresOf(text, track) {
    const peak = text.peaks[track];
    if (peak === null) return null;
    const earlier = text.peaks.slice(0, track).filter((each) => each !== null).length;
    const start = text.offset + earlier * text.length;
    return Array.from(levels.subarray(start, start + text.length), (level) => (level / data.levels) ** 3 * peak);
  }

  function extendList() {
    const shown = $("rows").children.length;
    for (const text of matches.slice(shown, shown + PAGE)) {
      const heading = element("small", [`${text.id} · ${tau(text)} · `, element("bdi", text.outcome)]);
      const start = element("span", plain(text).slice(0, 120), { dir: "auto" });
      const row = element("a", [heading, start], { href: `#text=${text.id}` });
      row.dataset.id = text.id;
      $("rows").append(row);
    }
    $("more").hidden = $("rows").children.length === matches.length;
    markRow();
  }

  function markRow() {
    for (const row of $("rows").children) row.ariaCurrent = byId.get(row.dataset.id) === current ? "true" : null;
  }

  function filter() {
    const wanted = $("search").value.trim().toLowerCase();
    const [predicted, result] = [$("class").value, $("result").value];
    const [key, sign] = $("sort").value.split(" ");
    matches = data.texts.filter(
      (text) =>
        (!only || only.has(String(text.id))) &&
        (!predicted || text.predictions.includes(Number(predicted))) &&
        (!result || text.correct === (result !== "wrong")) &&
        (!$("sampled").checked || !text.peaks.includes(null)) &&
        (!wanted || (text.folded ??= plain(text).toLowerCase()).includes(wanted)),
    );
    matches.sort((a, b) => (a[key] === null) - (b[key] === null) || sign * (a[key] - b[key]));
    $("count").textContent = `${matches.length.toLocaleString("en")} of ${data.texts.length.toLocaleString("en")} texts`;
    if (only) $("count").append(" ", element("a", "Show all", { href: "#explorer", onclick: () => jump({}) }));
    $("rows").replaceChildren();
    $("list").scrollTop = 0;
    show(matches[0] ?? null);
    extendList();
  }

  function fillPane(pane, text) {
    const track = Number(pane.choice.value);
    const { signed } = data.tracks[track];
    const peak = text.peaks[track];
    pane.scores = scoresOf(text, track);
    const unknown = new Set(text.unknown);
    const pieces = text.pieces.split("\x1f").map((piece, index) => {
      if (index % 2 === 0) return piece;
      const at = (index - 1) / 2;
      const word = element("span", piece, { className: unknown.has(at) ? "unknown" : "" });
      word.dataset.at = at;
      word.classList.toggle("opens-sentence", text.sentences.includes(at));
      if (pane.scores) {
        const score = pane.scores[at];
        const colour = !signed ? "weight" : score < 0 ? "opposes" : "supports";
        word.style.background = shade(colour, Math.abs(score) / (peak || 1));
        word.title = score.toPrecision(3);
      }
      return word;
    });
    pane.passage.replaceChildren();
    for (const piece of pieces) pane.passage.append(piece);
    pane.passage.scrollTop = 0;
    if (!pane.scores) return pane.legend.replaceChildren("Computed only for the texts of the sample.");
    const [supports, opposes] = data.sides[text.sides[track]];
    const size = peak.toPrecision(2);
    const keys = signed
      ? [["supports", `+${size} ${supports}`], ["opposes", `−${size} ${opposes}`]]
      : [["weight", `largest: ${size}`]];
    pane.legend.replaceChildren(
      ...keys.map(([colour, label]) => element("span", label, { style: `background: ${shade(colour, 1)}` })),
    );
  }

  function show(text) {
    current = text;
    $("example").hidden = !text;
    $("nothing").hidden = Boolean(text);
    markRow();
    if (!text) return;
    const link = element("a", `Text ${text.id}`, { href: linkTo(text), id: "link", title: "Link to this view" });
    $("heading").replaceChildren(link, ": ", element("bdi", text.outcome));
    $("facts").textContent = [tau(text), ...text.facts].join(" · ");
    $("readout").textContent = "Point at a word for its scores, or focus a text and use the arrow keys.";
    for (const pane of panes) fillPane(pane, text);
  }

  function point(at) {
    for (const marked of document.querySelectorAll(".current")) marked.classList.remove("current");
    for (const pane of panes) pane.passage.children[at].classList.add("current");
    const values = panes
      .filter((pane) => pane.scores)
      .map((pane) => ` · ${data.tracks[pane.choice.value].name} ${pane.scores[at].toPrecision(3)}`);
    const word = panes[0].passage.children[at];
    const note = word.classList.contains("unknown") ? " (unknown to the model)" : "";
    $("readout").replaceChildren(element("b", element("bdi", word.textContent)), note, ...values);
  }

  function follow() {
    const wanted = new URLSearchParams(location.hash.slice(1));
    if (wanted.has("only") || wanted.has("label")) {
      const [label, predicted] = ["label", "predicted"].map((key) => Number(wanted.get(key)));
      const cell = data.texts.filter((text) => text.label === label && text.predictions[0] === predicted);
      jump({}, new Set(wanted.get("only")?.split(",") ?? cell.map((text) => String(text.id))));
      $("explorer").scrollIntoView();
    }
    if (!wanted.has("text")) return;
    ["left", "right"].forEach((side, index) => {
      if (data.tracks[wanted.get(side)]) panes[index].choice.value = wanted.get(side);
    });
    show(byId.get(wanted.get("text")) ?? null);
    $("explorer").scrollIntoView();
  }

  function jump(values, chosen = null) {
    only = chosen;
    for (const [id, value] of Object.entries({ search: "", class: "", result: "", ...values })) $(id).value = value;
    filter();
  }

  data.classes.forEach((name, index) => $("class").add(new Option(name, index)));
  panes.forEach((pane, side) => {
    data.tracks.forEach((track, index) => pane.choice.add(new Option(track.name, index, false, index === side)));
    pane.choice.onchange = () => show(current);
    pane.passage.onpointerover = (event) => event.target.dataset.at && point(Number(event.target.dataset.at));
    pane.passage.onfocus = () => pane.passage.querySelector(".current") || point(0);
    pane.passage.onscroll = () => {
      const other = panes[1 - side].passage;
      if (Math.abs(other.scrollTop - pane.passage.scrollTop) > 1) other.scrollTop = pane.passage.scrollTop;
    };
    pane.passage.onkeydown = (event) => {
      const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
      if (!step) return;
      const at = Number(pane.passage.querySelector(".current")?.dataset.at ?? -step) + step;
      if (at < 0 || at >= current.length) return;
      event.preventDefault();
      point(at);
      pane.passage.children[at].scrollIntoView({ block: "nearest" });
    };
  });
  const labelled = data.texts.some((text) => text.correct !== null);
  $("result").parentElement.hidden = $("mistakes").hidden = !labelled;
  $("sampled").parentElement.hidden = !data.texts.some((text) => text.peaks.includes(null));
  for (const id of ["search", "class", "result", "sort", "sampled"]) $(id).oninput = filter;
  $("disagreements").onclick = () => jump({ sort: "agreement 1" });
  $("mistakes").onclick = () => jump({ result: "wrong", sort: "confidence -1" });
  $("more").onclick = extendList;
  $("rows").onclick = (event) => {
    const row = event.target.closest("a");
    if (!row || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    show(byId.get(row.dataset.id));
    history.replaceState(null, "", linkTo(current));
  };
  addEventListener("hashchange", follow);
  filter();
  follow();
  $("explorer").dataset.ready = "";
})();
