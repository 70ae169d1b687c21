import type { Executor } from "../graph/executor.ts";
import type { StepLimits } from "../graph/memory_plan.ts";
import type { Program } from "../graph/program.ts";
import { Engine, type Job } from "./engine.ts";

interface Shared {
  readonly engine: Engine;
  readonly executor: Executor;
  jobs: number;
}

/**
 * Runs other programs over a model's weights. Jobs with the same key are batched together, and a
 * program's memory is freed when its last job ends.
 */
export class ProgramEngines {
  /** Steps run so far by engines that have ended. */
  steps = 0;
  readonly #byKey = new Map<string, Shared>();
  readonly #ending = new Set<Promise<void>>();

  constructor(readonly owner: Executor, readonly cacheBytes: number) {}

  async run(key: string, program: Program, limits: StepLimits, job: Job): Promise<void> {
    const shared = this.#byKey.getOrInsertComputed(key, () => {
      const executor = this.owner.derive(program, limits);
      const engine = new Engine(executor, { cacheBytes: this.cacheBytes, promptCacheBytes: 0 });
      return { engine, executor, jobs: 0 };
    });
    shared.jobs++;
    try {
      await shared.engine.run(job);
    } finally {
      if (--shared.jobs === 0) await this.#end(key);
    }
  }

  /** Fails every job, and resolves once no step is running. */
  async close(): Promise<void> {
    for (const key of this.#byKey.keys()) this.#end(key);
    await Promise.all(this.#ending);
  }

  #end(key: string): Promise<void> | undefined {
    const shared = this.#byKey.get(key);
    if (!shared) return;
    this.#byKey.delete(key);
    const ending = shared.engine.close().then(() => {
      this.steps += shared.engine.steps;
      shared.executor.dispose();
      this.#ending.delete(ending);
    });
    this.#ending.add(ending);
    return ending;
  }
}
