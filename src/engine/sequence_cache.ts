import { type Page, PAGE_TOKENS } from "../graph/executor.ts";
import type { PagePool } from "./page_pool.ts";

/** The first page that a token at `position` sees. A window of zero is no window. */
function firstVisiblePage(position: number, window: number): number {
  return window ? Math.floor(Math.max(0, position + 1 - window) / PAGE_TOKENS) : 0;
}

/** How many of their first `limit` tokens two runs have in common. */
export function commonPrefix(a: readonly number[], b: readonly number[], limit: number): number {
  const most = Math.min(limit, a.length, b.length);
  let length = 0;
  while (length < most && a[length] === b[length]) length++;
  return length;
}

/**
 * The keys and values of one run of tokens. Full pages never change, so sequences with a common
 * prefix share them; a page that is still being filled has one owner.
 */
export class SequenceCache {
  /** The tokens whose keys and values are here. */
  readonly tokens: number[] = [];
  readonly pages: (Page | undefined)[][];
  readonly #pool: PagePool;
  readonly #windows: readonly number[];

  /** `windows` has the window of each cache table. */
  constructor(pool: PagePool, windows: readonly number[]) {
    this.#pool = pool;
    this.#windows = windows;
    this.pages = windows.map(() => []);
  }

  /** How many of the first `limit` tokens a sequence could take over from here. */
  reusable(tokens: readonly number[], limit: number): number {
    const length = commonPrefix(tokens, this.tokens, limit);
    const intact = this.#windows.every((window, table) => {
      const first = firstVisiblePage(length, window);
      return first * PAGE_TOKENS >= length || this.pages[table][first];
    });
    return intact ? length : 0;
  }

  /** Starts this empty cache from the first `length` tokens of another. It may copy one page. */
  adopt(other: SequenceCache, length: number): void {
    other.pages.forEach((pages, table) => {
      for (let index = 0; index * PAGE_TOKENS < length; index++) {
        const page = pages[index];
        const isFull = (index + 1) * PAGE_TOKENS <= length;
        this.pages[table].push(
          page && (isFull ? this.#pool.hold(page) : this.#pool.create(table, page)),
        );
      }
    });
    for (let i = 0; i < length; i++) this.tokens.push(other.tokens[i]);
  }

  /** How many more pages of each table it takes to add `count` tokens. */
  pagesNeeded(count: number): number {
    const total = Math.ceil((this.tokens.length + count) / PAGE_TOKENS);
    return Math.max(0, total - (this.pages[0]?.length ?? total));
  }

  reserve(count: number): void {
    for (let needed = this.pagesNeeded(count); needed > 0; needed--) {
      this.pages.forEach((pages, table) => pages.push(this.#pool.create(table)));
    }
  }

  /** Records tokens that a step has written, and lets go of what has left the windows. */
  append(tokens: readonly number[]): void {
    for (const token of tokens) this.tokens.push(token);
    this.#windows.forEach((window, table) => {
      // One spare page lets the next turn reuse the cache even if it differs in its last tokens.
      const pages = this.pages[table];
      for (let index = firstVisiblePage(this.tokens.length, window) - 2; pages[index]; index--) {
        this.#pool.release(pages[index]!);
        pages[index] = undefined;
      }
    });
  }

  clear(): void {
    this.tokens.length = 0;
    for (const pages of this.pages) {
      for (const page of pages.splice(0)) if (page) this.#pool.release(page);
    }
  }
}
