// What this machine can do at most, and weights on which to time a kernel beside that.
import { PROBE_KIND } from "../../../ffi/bindings.ts";
import { systemError } from "../../errors.ts";
import { rowBytes } from "../../formats/block_formats.ts";
import type { Matrix, WeightFormat } from "../../graph/tensor.ts";
import { removedAfter } from "../../temporaries.ts";
import { NativeMemory } from "../native/memory.ts";
import type { CpuDevice } from "./device.ts";

/** Reading memory, or multiplying in float32 or int8. */
export type Limit = keyof typeof PROBE_KIND;

/** As any scale or float, this byte repeated makes no subnormal product, which would be slow. */
const FILL = 0x3c;

export async function perSecond(work: () => Promise<number>): Promise<number> {
  const began = performance.now();
  return await work() / (performance.now() - began) * 1000;
}

export class Probe implements Disposable {
  readonly #device: CpuDevice;
  /** In huge pages, as weights are. */
  readonly #memory: Uint8Array<ArrayBuffer>;
  readonly #path: string;
  readonly #owned: DisposableStack;

  /** `bytes` is more than a cache holds, and no less than any matrix takes. */
  constructor(device: CpuDevice, bytes: number) {
    using owned = new DisposableStack();
    const memory = owned.adopt(new NativeMemory(device.core, bytes), (memory) => memory.free());
    this.#device = device;
    this.#memory = new Uint8Array(memory.buffer).fill(FILL);
    try {
      this.#path = Deno.makeTempFileSync({ prefix: "troodon-bench-" });
    } catch (error) {
      throw systemError("make a temporary file for the benchmark", error);
    }
    owned.use(removedAfter(this.#path));
    this.#owned = owned.move();
  }

  /** Bytes or multiply-adds a second. */
  measure(limit: Limit): Promise<number> {
    const [{ core, engine }, memory] = [this.#device, this.#memory];
    return perSecond(() =>
      core.trd_probe(engine, PROBE_KIND[limit], memory, BigInt(memory.length))
    );
  }

  /** Weights are read from files, so each one is loaded into memory of its own. */
  matrix(format: WeightFormat, columns: number, depth: number): Matrix {
    const [path, bytes] = [this.#path, columns * rowBytes(format, depth)];
    if (Deno.statSync(path).size < bytes) Deno.writeFileSync(path, this.#memory.subarray(0, bytes));
    return { name: format, format, columns, depth, sources: [{ path, offset: 0, format }] };
  }

  [Symbol.dispose](): void {
    this.#owned.dispose();
  }
}
