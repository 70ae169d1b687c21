import { SEGMENT, STEP } from "../../../ffi/bindings.ts";
import { TroodonError } from "../../errors.ts";
import type { CacheType, Executor, Page, Segment } from "../../graph/executor.ts";
import { stepRows } from "../../graph/executor.ts";
import { type MemoryPlan, planMemory, type StepLimits } from "../../graph/memory_plan.ts";
import type { Program } from "../../graph/program.ts";
import type { Tensor } from "../../graph/tensor.ts";
import type { CpuDevice } from "./device.ts";
import { encodeProgram } from "./encode_program.ts";
import { pageBytes, weightBytes } from "./layout.ts";
import { loadWeights, type LoadWeightsOptions } from "./load_weights.ts";
import { NativeMemory } from "./native_memory.ts";
import { StructHeap } from "./struct_heap.ts";

export interface ExecutorOptions extends LoadWeightsOptions {
  readonly limits: StepLimits;
  readonly cacheType: CacheType;
  /** Tensors besides the result that {@link CpuExecutor.view} may read after a step. */
  readonly keep?: readonly Tensor[];
}

/** Runs a program on the native CPU library, one non-blocking call a step. */
export class CpuExecutor implements Executor {
  readonly limits: StepLimits;
  readonly pageBytes: readonly number[];
  readonly #device: CpuDevice;
  readonly #plan: MemoryPlan;
  readonly #programHeap: StructHeap;
  readonly #stepHeap: StructHeap;
  readonly #owned = new Set<NativeMemory>();
  readonly #activations: NativeMemory;
  #ops = 0n;

  private constructor(device: CpuDevice, readonly program: Program, options: ExecutorOptions) {
    this.#device = device;
    this.limits = options.limits;
    this.pageBytes = pageBytes(program, options.cacheType);
    this.#plan = planMemory(program, options.limits, options.keep);
    this.#programHeap = new StructHeap(device.core);
    this.#stepHeap = new StructHeap(device.core);
    this.#activations = this.#allocate(this.#plan.bytes);
  }

  /** Reads the program's weights. The device must outlive the executor. */
  static async load(
    device: CpuDevice,
    program: Program,
    options: ExecutorOptions,
  ): Promise<CpuExecutor> {
    const executor = new CpuExecutor(device, program, options);
    try {
      const heap = executor.#programHeap;
      const { address } = executor.#allocate(weightBytes(program));
      const matrices = await loadWeights(device, heap, program.matrices, address, options);
      const tensor = (of: Tensor) =>
        executor.#activations.address + BigInt(executor.#plan.offsets.get(of)!);
      executor.#ops = encodeProgram(heap, program, options.cacheType, { matrices, tensor });
      return executor;
    } catch (error) {
      executor.dispose();
      throw error;
    }
  }

  createPage(table: number, copyOf?: Page): Page {
    const page = this.#allocate(this.pageBytes[table]);
    if (copyOf) new Uint8Array(page.buffer).set(new Uint8Array((copyOf as NativeMemory).buffer));
    return page;
  }

  freePage(page: Page): void {
    if (this.#owned.delete(page as NativeMemory)) (page as NativeMemory).free();
  }

  async run(segments: readonly Segment[]): Promise<Float32Array | undefined> {
    const { tokens, positions, outputs } = stepRows(segments);
    if (tokens.length > this.limits.rows || outputs.length > this.limits.outputs) {
      throw new TroodonError(
        "invalid_argument",
        `Cannot run ${tokens.length} rows with ${outputs.length} outputs: ` +
          `the plan holds ${this.limits.rows} and ${this.limits.outputs}`,
      );
    }
    const heap = this.#stepHeap;
    heap.reset();
    const table = segments.map(({ tokens, position, pages }) => {
      const pageCount = pages[0]?.length ?? 0;
      const addresses = new BigUint64Array(this.pageBytes.length * pageCount);
      pages.forEach((list, table) =>
        list.forEach((page, index) => {
          if (page) addresses[table * pageCount + index] = (page as NativeMemory).address;
        })
      );
      return { pages: heap.copy(addresses), pageCount, position, length: tokens.length };
    });
    const step = heap.struct(STEP, {
      ops: this.#ops,
      opCount: this.program.instructions.length,
      segments: heap.array(SEGMENT, table),
      segmentCount: table.length,
      tokens: heap.copy(Int32Array.from(tokens)),
      positions: heap.copy(Int32Array.from(positions)),
      rows: tokens.length,
      outputs: heap.copy(Int32Array.from(outputs)),
      outputCount: outputs.length,
    });
    const finished = await this.#device.call((engine) =>
      this.#device.core.trd_run(engine, Deno.UnsafePointer.create(step))
    );
    return finished ? this.view(this.program.result, outputs.length) : undefined;
  }

  /** The first rows of a kept tensor, valid until the next step. */
  view(tensor: Tensor, rows: number): Float32Array {
    const offset = this.#plan.offsets.get(tensor);
    return new Float32Array(this.#activations.buffer, offset, rows * tensor.width);
  }

  cancel(): void {
    this.#device.cancel();
  }

  dispose(): void {
    for (const memory of this.#owned) memory.free();
    this.#owned.clear();
    this.#programHeap.free();
    this.#stepHeap.free();
  }

  #allocate(bytes: number): NativeMemory {
    const memory = new NativeMemory(this.#device.core, bytes);
    this.#owned.add(memory);
    return memory;
  }
}
