// Whole words, in any order and letter case. Quotes make a phrase, and * ends a word's start.

// These scripts put no spaces between words, so a match in them may begin and end anywhere.
const UNSPACED = String.raw`[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmr}\p{sc=Mymr}]`;
const LETTER = String.raw`(?:(?!${UNSPACED})[\p{L}\p{M}\p{N}_])`;
const [STARTS_AS_WORD, ENDS_AS_WORD] = [`^${LETTER}`, `${LETTER}$`].map((source) => new RegExp(source, "u"));

function patternOf(term, betweenWords = String.raw`\s+`) {
  const isStart = term.length > 1 && term.endsWith("*");
  const stem = isStart ? term.slice(0, -1) : term;
  const literal = stem
    .replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")
    .replace(/[iİ]/gi, "[iİ]") // Case folding does not pair these two.
    .replace(/['’]/g, "['’]")
    .replace(/\s+/g, betweenWords);
  const before = STARTS_AS_WORD.test(stem) ? `(?<!${LETTER})` : "";
  const after = isStart ? `${LETTER}*` : ENDS_AS_WORD.test(stem) ? `(?!${LETTER})` : "";
  return new RegExp(before + literal + after, "giu");
}

function searchPatterns(query) {
  const terms = [...query.matchAll(/["“]([^"”]+)["”]?|\S+/g)].map((match) => (match[1] ?? match[0]).trim());
  return terms.filter(Boolean).map((term) => patternOf(term));
}

// What a link wants marked is tokens, which the text may hold with no space between them.
const markPatterns = (view) => [...searchPatterns(view.search), ...(view.mark.trim() ? [patternOf(view.mark.trim(), String.raw`\s*`)] : [])];

// For each character of the string, whether it lies in a match.
function matched(string, patterns) {
  const inside = new Uint8Array(string.length);
  for (const pattern of patterns) {
    for (const match of string.matchAll(pattern)) inside.fill(1, match.index, match.index + match[0].length);
  }
  return inside;
}

// The string as text and <mark> elements.
function marked(string, inside) {
  const nodes = [];
  for (let start = 0, stop; start < string.length; start = stop) {
    stop = inside.indexOf(1 - inside[start], start);
    if (stop < 0) stop = string.length;
    nodes.push(inside[start] ? element("mark", string.slice(start, stop)) : string.slice(start, stop));
  }
  return nodes;
}
