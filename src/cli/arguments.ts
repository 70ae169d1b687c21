import { parseArgs } from "node:util";
import { wholeExpected } from "../tasks/checks.ts";
import type { Flags } from "./flags.ts";

/** The command line itself is wrong. The process exits with 2. */
export class UsageError extends Error {}

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

export function parseNumber(flag: string, text: string): number {
  if (NUMBER.test(text)) return Number(text);
  throw new UsageError(`--${flag} takes a number, but got ${JSON.stringify(text)}`);
}

/** A command's flags and words. A flag given twice takes its last value, unless read as a list. */
export class Arguments {
  readonly words: string[] = [];
  readonly #values = new Map<string, string[]>();

  constructor(args: string[], flags: Flags) {
    const options = Object.fromEntries(
      Object.entries(flags).map(([name, { value, short }]) => [
        name,
        { type: value ? "string" : "boolean", ...short && { short } } as const,
      ]),
    );
    // Strict parsing would refuse a value that starts with a dash, such as a negative seed.
    for (const token of parseArgs({ args, options, strict: false, tokens: true }).tokens) {
      if (token.kind === "positional") this.words.push(token.value);
      if (token.kind !== "option") continue;
      const { name, rawName, value } = token;
      if (!Object.hasOwn(flags, name)) {
        const advice = /^--[\w-]+$/.test(rawName)
          ? ""
          : "; put -- before text that starts with a dash";
        throw new UsageError(`There is no flag ${rawName}${advice}`);
      }
      if (!flags[name].value !== (value === undefined)) {
        throw new UsageError(`${rawName} takes ${flags[name].value ? "a value" : "no value"}`);
      }
      this.#values.set(name, [...this.list(name), value ?? ""]);
    }
  }

  has(flag: string): boolean {
    return this.#values.has(flag);
  }

  list(flag: string): string[] {
    return this.#values.get(flag) ?? [];
  }

  text(flag: string): string | undefined {
    return this.list(flag).at(-1);
  }

  number(flag: string): number | undefined {
    const text = this.text(flag);
    return text === undefined ? undefined : parseNumber(flag, text);
  }

  whole(flag: string, least: number, most?: number): number | undefined {
    const value = this.number(flag);
    const expected = wholeExpected(value, least, most);
    if (expected) throw new UsageError(`--${flag} takes ${expected}, but got ${value}`);
    return value;
  }

  /** One of the choices, in upper or lower case. */
  choice<T extends string>(flag: string, choices: readonly T[]): T | undefined {
    const text = this.text(flag);
    const found = choices.find((choice) => choice === text?.toLowerCase());
    if (found || text === undefined) return found;
    throw new UsageError(`--${flag} takes ${choices.join(", ")}, but got ${JSON.stringify(text)}`);
  }

  /** Refuses words beyond the first `count`. */
  atMostWords(count: number): string[] {
    if (this.words.length <= count) return this.words;
    throw new UsageError(`Did not expect ${JSON.stringify(this.words[count])}`);
  }
}
