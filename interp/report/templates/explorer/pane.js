// One text under one method: its legend, top words and shaded words.

const shade = (colour, strength) => `rgb(${colour.join(" ")} / calc(${strength.toFixed(3)} * var(--shade)))`;
const short = (number, digits) => String(Number(number.toPrecision(digits))).replace(/^-/, "−");

class Pane {
  words = [];
  scores = null;

  // A word that the mouse passes is pointed at. One that is clicked or walked to is also chosen.
  constructor(side, onPoint, onChoice) {
    const part = (name) => $(side).closest(".pane").querySelector(`.${name}`);
    Object.assign(this, { side, onChoice, outcome: part("outcome"), legend: part("legend"), top: part("top"), passage: part("passage") });
    const onWord = (act) => (event) => {
      const word = event.target.closest("[data-at]");
      if (word) act(Number(word.dataset.at));
    };
    this.passage.onpointerover = onWord(onPoint);
    this.passage.onclick = onWord(onChoice);
    this.passage.onfocus = () => this.passage.matches(":focus-visible") && onPoint(Math.max(this.#pointed(), 0), this);
    this.passage.onkeydown = (event) => this.#walk(event);
    this.top.onkeydown = (event) => {
      const next = { ArrowRight: event.target.nextElementSibling, ArrowLeft: event.target.previousElementSibling }[event.key];
      next?.focus();
      next?.click();
    };
  }

  fill(text, view) {
    const track = view[this.side];
    const result = resultOf(text, track);
    const { signed, name } = data.tracks[track];
    const sides = data.sides[result.sides];
    const peak = this.peakOf(text, track);
    const colourOf = (score) => (signed ? sides.colours[Number(score < 0)] : data.unsigned);
    const background = (score) => shade(colourOf(score), Math.abs(score) / (text.peaks[track] || 1));
    [this.text, this.name, this.scores] = [text, name, scoresOf(text, track)];
    this.outcome.replaceChildren(...(compares ? [element("bdi", result.outcome)] : []));
    this.draw(text, view, colourOf, background);
    this.#fillTop(background);
    if (!this.scores) return this.legend.replaceChildren(`Computed only for the ${nouns.examples} of the sample.`);
    const size = short(peak, 2);
    const keys = signed ? [[1, `+${size} ${sides.labels[0]}`], [-1, `−${size} ${sides.labels[1]}`]] : [[1, `largest: ${size}`]];
    this.legend.replaceChildren(...keys.map(([sign, label]) => element("span", label, { style: `background: ${shade(colourOf(sign), 1)}` })));
  }

  // The score that a full colour stands for.
  peakOf(text, track) {
    return text.peaks[track];
  }

  labelOf(at) {
    return this.words[at].textContent;
  }

  empty() {
    for (const part of [this.outcome, this.legend, this.top, this.passage]) part.replaceChildren();
  }

  point(at) {
    this.words[this.#pointed()]?.classList.remove("current");
    this.words[at].classList.add("current");
  }

  #pointed() {
    return Number(this.passage.querySelector(".current")?.dataset.at ?? -1);
  }

  draw(text, view, colourOf, background) {
    const [result, inside] = [resultOf(text, view[this.side]), marksOf(text, view)];
    const [unknown, sentences] = [new Set(result.unknown), new Set(text.sentences)];
    const content = new DocumentFragment();
    let start = 0;
    this.words = [];
    for (const [index, piece] of text.pieces.split(SEPARATOR).entries()) {
      const nodes = marked(piece, inside.subarray(start, (start += piece.length)));
      if (index % 2 === 0) {
        content.append(...nodes);
        continue;
      }
      const [at, word] = [this.words.length, element("span", nodes)];
      word.dataset.at = at;
      word.classList.toggle("unknown", unknown.has(at));
      word.classList.toggle("opens-sentence", sentences.has(at));
      if (this.scores) {
        word.style.background = background(this.scores[at]);
        word.title = this.scores[at].toPrecision(3);
      }
      this.words.push(content.appendChild(word));
    }
    this.passage.replaceChildren(content);
    this.passage.scrollTop = 0;
  }

  #fillTop(background) {
    const scores = this.scores ?? [];
    const order = [...scores.keys()].sort((a, b) => Math.abs(scores[b]) - Math.abs(scores[a]));
    const buttons = order.slice(0, data.topWords).map((at, place) =>
      element("button", [element("bdi", this.labelOf(at)), " ", element("small", short(scores[at], 2))], {
        style: `background: ${background(scores[at])}`,
        tabIndex: place ? -1 : 0,
        onclick: () => this.onChoice(at, this),
      }),
    );
    this.top.replaceChildren(...buttons);
  }

  #walk(event) {
    const [at, last] = [this.#pointed(), this.words.length - 1];
    const forward = getComputedStyle(this.passage).direction === "rtl" ? -1 : 1;
    const next = { ArrowRight: at + forward, ArrowLeft: at - forward, Home: 0, End: last }[event.key];
    if (next === undefined || event.altKey || event.metaKey) return; // Those mean Back and Forward.
    event.preventDefault();
    this.onChoice(Math.min(Math.max(next, 0), last), this);
  }
}
