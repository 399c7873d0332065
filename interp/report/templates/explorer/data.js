// Reads what explorer.py packed.

function decode(id) {
  const binary = atob($(id).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

const unzipped = new Blob([decode("packed-texts")]).stream().pipeThrough(new DecompressionStream("gzip"));
const data = await new Response(unzipped).json();
const numbers = new Int16Array(decode("packed-scores").buffer);
const byId = new Map(data.texts.map((text) => [String(text.id), text]));
const { nouns } = data;
const hasTraces = data.kind === "windows";
const compares = data.sources.length > 1;
const SEPARATOR = "\x1f"; // Between gap, token, gap and so on.

const plainText = (text) => (text.plain ??= text.pieces.replaceAll(SEPARATOR, ""));
const searchedText = (text) => text.typed ?? plainText(text);
const number = (count) => count.toLocaleString("en");
const resultOf = (text, track) => text.results[data.tracks[track].source];
const pairsAmong = (tracks) => (tracks * (tracks - 1)) / 2;

function scoresOf(text, track) {
  const peak = text.peaks[track];
  if (peak === null) return null;
  const earlier = text.peaks.slice(0, track).filter((each) => each !== null).length;
  const start = text.offset + pairsAmong(data.tracks.length) + earlier * text.length;
  return Array.from(numbers.subarray(start, start + text.length), (level) => (level / data.levels) ** 3 * peak);
}

function tauOf(text, first, second) {
  if (Number(first) === Number(second)) return text.peaks[first] === null ? null : 1;
  const level = numbers[text.offset + pairsAmong(Math.max(first, second)) + Math.min(first, second)];
  return level === data.undefined ? null : level / data.levels;
}

function tauLabel(text, view) {
  const tau = tauOf(text, view.left, view.right);
  return tau === null ? "no τ" : `τ ${tau.toFixed(2)}`;
}
