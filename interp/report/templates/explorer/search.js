// Whole words, in any order and letter case. Quotes make a phrase, and * ends a word's start.

// These scripts put no spaces between words, so a match in them may begin and end anywhere.
const UNSPACED = String.raw`[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmr}\p{sc=Mymr}]`;
const LETTER = String.raw`(?:(?!${UNSPACED})[\p{L}\p{M}\p{N}_])`;
const [STARTS_AS_WORD, ENDS_AS_WORD] = [`^${LETTER}`, `${LETTER}$`].map((source) => new RegExp(source, "u"));

const GRAPHEMES = new Intl.Segmenter();

// An accent may be part of its letter or follow it, in the text as well as in the search.
function literalOf(stem) {
  const escaped = (form) =>
    form
      .replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")
      .replace(/[iİ]/gi, "[iİ]") // Case folding does not pair these two.
      .replace(/['’]/g, "['’]");
  const letters = [...GRAPHEMES.segment(stem)].map(({ segment }) => {
    const forms = [...new Set([segment, segment.normalize("NFC"), segment.normalize("NFD")])].map(escaped);
    return forms.length > 1 ? `(?:${forms.join("|")})` : forms[0];
  });
  return letters.join("");
}

// An apostrophe within a word does not end it: "won" is not in "won't", and nor is "t".
function wordsPattern(term) {
  const isStart = term.length > 1 && term.endsWith("*");
  const stem = isStart ? term.slice(0, -1) : term;
  const afterApostrophe = stem.length > 2 ? "" : `|${LETTER}['’]`; // But "amour" is in "l'amour".
  const before = STARTS_AS_WORD.test(stem) ? `(?<!${LETTER}${afterApostrophe})` : "";
  const after = isStart ? `${LETTER}*` : ENDS_AS_WORD.test(stem) ? `(?!['’]?${LETTER})` : "";
  return new RegExp(before + literalOf(stem).replace(/\s+/g, String.raw`\s+`) + after, "giu");
}

// What a link wants marked is tokens, which the text may hold with no space between them.
function tokensPattern(tokens) {
  const before = STARTS_AS_WORD.test(tokens) ? `(?<!${LETTER})` : "";
  const after = ENDS_AS_WORD.test(tokens) ? `(?!${LETTER})` : "";
  return new RegExp(before + literalOf(tokens).replace(/\s+/g, String.raw`\s*`) + after, "giu");
}

function searchPatterns(query) {
  const terms = [...query.matchAll(/["“]([^"”]+)["”]?|\S+/g)].map((match) => (match[1] ?? match[0]).trim());
  return terms.filter(Boolean).map(wordsPattern);
}

// For each character of the string, whether it lies in a match.
function matched(string, patterns) {
  const inside = new Uint8Array(string.length);
  for (const pattern of patterns) {
    for (const match of string.matchAll(pattern)) inside.fill(1, ...wholeCharacters(string, match.index, match.index + match[0].length));
  }
  return inside;
}

// The range, widened so that it cuts no emoji and parts no letter from its accent.
function wholeCharacters(string, start, stop) {
  const segments = GRAPHEMES.segment(string);
  const last = segments.containing(stop - 1);
  return [segments.containing(start)?.index ?? start, last ? last.index + last.segment.length : string.length];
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
