import type { Executor, Page } from "../graph/executor.ts";

/** What the caches need of an executor. */
export type PageSource = Pick<Executor, "pageBytes" | "createPage" | "freePage">;

/** Cache pages, shared by counting their holders, within a budget. */
export class PagePool {
  usedBytes = 0;
  readonly #source: PageSource;
  readonly #holders = new Map<Page, number>();

  constructor(source: PageSource, readonly budgetBytes: number) {
    this.#source = source;
  }

  /** Whether there is room for `count` more pages of every table. */
  hasRoom(count: number): boolean {
    const bytes = this.#source.pageBytes.reduce((total, size) => total + count * size, 0);
    return this.usedBytes + bytes <= this.budgetBytes;
  }

  create(table: number, copyOf?: Page): Page {
    const page = this.#source.createPage(table, copyOf);
    this.usedBytes += page.bytes;
    return this.hold(page);
  }

  hold(page: Page): Page {
    this.#holders.set(page, (this.#holders.get(page) ?? 0) + 1);
    return page;
  }

  release(page: Page): void {
    const holders = this.#holders.get(page)! - 1;
    if (holders > 0) {
      this.#holders.set(page, holders);
      return;
    }
    this.#holders.delete(page);
    this.usedBytes -= page.bytes;
    this.#source.freePage(page);
  }
}
