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
    const count = (list) => list.length.toLocaleString("en");
    $("count").textContent = `${count(texts)} of ${count(data.texts)} texts`;
    if (Object.keys(NO_FILTERS).some((key) => view[key])) {
      $("count").append(" ", element("a", "Show all", { href: addressOf({ ...view, ...NO_FILTERS, text: "" }) }));
    }
    $("rows").replaceChildren();
    $("list").hidden = !texts.length;
    $("list").scrollTop = 0;
    this.#extend();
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
    const [shown, patterns] = [$("rows").children.length, markPatterns(this.#view)];
    $("rows").append(...this.#texts.slice(shown, shown + ROWS_AT_ONCE).map((text) => this.#row(text, patterns)));
    $("more").hidden = $("rows").children.length === this.#texts.length;
  }

  #row(text, patterns) {
    const [view, string] = [this.#view, plainText(text)];
    const inside = matched(string, patterns);
    const start = Math.max(0, inside.indexOf(1) - SNIPPET.before);
    const stop = start + SNIPPET.length;
    const snippet = [start ? "…" : "", ...marked(string.slice(start, stop), inside.subarray(start, stop))];
    const outcome = element("bdi", resultOf(text, view.left).outcome);
    const parts = [element("small", [`${text.id} · ${tauLabel(text, view)} · `, outcome]), element("span", snippet, { dir: "auto" })];
    const row = element("a", parts, { href: addressOf({ ...view, text: String(text.id) }), tabIndex: -1 });
    row.dataset.id = text.id;
    return row;
  }
}
