// The list of texts. It grows as it is scrolled, and is one stop for the Tab key.

const ROWS_AT_ONCE = 60;
const SNIPPET = { before: 12, length: 120 };

class List {
  #texts = [];
  #view = null;

  constructor(onChoice) {
    $("more").onclick = () => this.#extend();
    $("list").onscroll = ({ target }) => target.scrollHeight - target.scrollTop < 2 * target.clientHeight && this.#extend();
    $("rows").onkeydown = (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      const next = step && this.#texts[[...$("rows").children].indexOf(event.target) + step];
      if (!next) return;
      event.preventDefault();
      onChoice(next);
      $("rows").querySelector("[aria-current]").focus({ preventScroll: true });
    };
  }

  fill(texts, view) {
    [this.#texts, this.#view] = [texts, view];
    $("count").textContent = `${number(texts.length)} of ${number(data.texts.length)} ${nouns.examples}`;
    this.#fillFilters(view);
    $("rows").replaceChildren();
    $("list").hidden = !texts.length;
    $("list").scrollTop = 0;
    this.#extend();
  }

  // Each is a link that removes it.
  #fillFilters(view) {
    const filters = activeFilters(view);
    const without = (some) => addressOf({ ...view, ...cleared(some), ...NO_CHOICE });
    const links = filters.map((filter) =>
      element("a", [element("bdi", filter.name(view)), " ✕"], { href: without([filter]), className: "filter", ariaLabel: `Remove the filter ${filter.name(view)}` }),
    );
    $("filters").replaceChildren(...links, ...(filters.length ? [element("a", "Show all", { href: without(filters) })] : []));
  }

  choose(text) {
    const at = this.#texts.indexOf(text);
    while ($("rows").children.length <= at) this.#extend();
    for (const [index, row] of [...$("rows").children].entries()) {
      row.ariaCurrent = index === at ? "true" : null;
      row.tabIndex = index === Math.max(at, 0) ? 0 : -1;
    }
    if (at >= 0) scrollWithin($("list"), $("rows").children[at]);
  }

  #extend() {
    const shown = $("rows").children.length;
    $("rows").append(...this.#texts.slice(shown, shown + ROWS_AT_ONCE).map((text) => this.#row(text)));
    $("more").hidden = $("rows").children.length === this.#texts.length;
  }

  #row(text) {
    const [view, string] = [this.#view, plainText(text)];
    const inside = marksOf(text, view);
    const first = Math.max(0, inside.indexOf(1) - SNIPPET.before);
    const [start, stop] = wholeCharacters(string, first, first + SNIPPET.length);
    const snippet = [start ? "…" : "", ...marked(string.slice(start, stop), inside.subarray(start, stop))];
    const outcome = element("bdi", resultOf(text, view.left).outcome);
    const parts = [element("small", [`${text.id} · ${tauLabel(text, view)} · `, outcome]), element("span", snippet, { dir: "auto" })];
    const row = element("a", parts, { href: addressOf({ ...view, text: String(text.id), word: "" }), tabIndex: -1 });
    row.dataset.id = text.id;
    return row;
  }
}
