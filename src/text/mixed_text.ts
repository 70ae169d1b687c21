/** Text that is partly a chat template's own, and partly from its messages and variables. */
export interface MixedText {
  readonly text: string;
  /** The same text, with NUL in place of every UTF-16 unit that is not the template's own. */
  readonly own: string;
}

/** Text that is all the template's own. */
export function ownText(text: string): MixedText {
  return { text, own: text };
}

/** Text that can never yield a control token. */
export function foreignText(text: string): MixedText {
  return { text, own: "\0".repeat(text.length) };
}

/** The part from `start` up to `end`, in UTF-16 units. */
export function slice({ text, own }: MixedText, start: number, end?: number): MixedText {
  return { text: text.slice(start, end), own: own.slice(start, end) };
}

/** The parts in a row, with `separator` between them. */
export function join(parts: readonly MixedText[], separator: MixedText = ownText("")): MixedText {
  return {
    text: parts.map((part) => part.text).join(separator.text),
    own: parts.map((part) => part.own).join(separator.own),
  };
}

/** Finds `pieces` in `whole`, where they lie in order with `gap` units between them. */
export function locate(whole: MixedText, pieces: readonly string[], gap: number): MixedText[] {
  let end = -gap;
  return pieces.map((piece) => {
    const start = whole.text.indexOf(piece, end + gap);
    end = start + piece.length;
    return slice(whole, start, end);
  });
}

/** Python's white space, which has U+001C to U+001F and U+0085, and lacks U+FEFF. */
// deno-lint-ignore no-control-regex
const PYTHON_SPACE = /[\p{White_Space}\x1c-\x1f]/u;

/** Python's `strip`, `lstrip` or `rstrip`: removes `characters`, or else white space. */
export function strip(whole: MixedText, method: string, characters?: string): MixedText {
  const points = [...whole.text];
  const stays = (point: string) =>
    characters === undefined ? !PYTHON_SPACE.test(point) : !characters.includes(point);
  if (!points.some(stays)) return ownText("");
  const before = method === "rstrip" ? [] : points.slice(0, points.findIndex(stays));
  const after = method === "lstrip" ? [] : points.slice(points.findLastIndex(stays) + 1);
  return slice(whole, before.join("").length, whole.text.length - after.join("").length);
}
