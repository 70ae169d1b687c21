/** Some text, and the line that it starts on, counted from 1. */
export interface Passage {
  readonly line: number;
  readonly text: string;
}

/** A long run of letters is one unknown token, so tokens alone do not bound a passage. */
const MOST_CHARACTERS = 1000;

/** The lines that are not blank, whatever ends them. */
export function linesOf(text: string): Passage[] {
  return text.split(/\r\n|\r|\n/).flatMap((text, i) => text.trim() ? [{ line: i + 1, text }] : []);
}

/** Where to cut a line in two: near its middle, after a sentence or else a word if there is one. */
function cutPoint(text: string): number {
  const [middle, reach] = [text.length >> 1, text.length >> 2];
  const near = text.slice(middle - reach, middle + reach);
  for (const boundary of [/[.!?]\s|[。！？]/g, /\s/g]) {
    const ends = Array.from(near.matchAll(boundary), ({ index }) => index + 1 - reach);
    if (ends.length) return middle + ends.reduce((a, b) => Math.abs(b) < Math.abs(a) ? b : a);
  }
  return middle + Number(text.codePointAt(middle - 1)! > 0xffff);
}

function* pieces(
  text: string,
  count: (text: string) => number,
  most: number,
): Generator<[text: string, tokens: number]> {
  const tokens = text.length > MOST_CHARACTERS ? Infinity : count(text);
  const at = tokens > most ? cutPoint(text) : 0;
  if (at === 0 || at === text.length) return yield [text, tokens];
  for (const half of [text.slice(0, at), text.slice(at)]) yield* pieces(half.trim(), count, most);
}

/**
 * Cuts a text into passages of at most `most` tokens, and loses nothing but white space. A passage
 * is a paragraph, or some lines of a long one, or part of a long line. The count of two lines must
 * be the sum of their counts.
 */
export function* passagesOf(
  text: string,
  count: (text: string) => number,
  most: number,
): Generator<Passage> {
  let open: { line: number; text: string; tokens: number; lastLine: number } | undefined;
  for (const { line, text: whole } of linesOf(text)) {
    for (const [piece, tokens] of pieces(whole.trim(), count, most)) {
      const fits = open && open.tokens + tokens <= most &&
        open.text.length + piece.length < MOST_CHARACTERS;
      if (fits && open?.lastLine === line - 1) {
        open = {
          ...open,
          text: `${open.text}\n${piece}`,
          tokens: open.tokens + tokens,
          lastLine: line,
        };
      } else if (piece) {
        if (open) yield { line: open.line, text: open.text };
        open = { line, text: piece, tokens, lastLine: line };
      }
    }
  }
  if (open) yield { line: open.line, text: open.text };
}
