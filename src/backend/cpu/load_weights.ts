import { FORMAT, MATRIX, SOURCE } from "../../../ffi/bindings.ts";
import { throwIfAborted } from "../../errors.ts";
import { rowBytes } from "../../formats/block_formats.ts";
import type { Matrix } from "../../graph/tensor.ts";
import type { SlowOptions } from "../../progress.ts";
import { type CpuDevice, cString } from "./device.ts";
import { expertBytes } from "./layout.ts";
import type { Fields, StructHeap } from "./struct_heap.ts";

const PROGRESS_MILLISECONDS = 100;

export interface LoadWeightsOptions extends SlowOptions {
  /** What progress reports call the model. */
  readonly name?: string;
}

/** Reads the matrices into the memory at `address`. Returns the address of each one's struct. */
export async function loadWeights(
  device: CpuDevice,
  heap: StructHeap,
  matrices: readonly Matrix[],
  address: bigint,
  { name = "weights", onProgress, signal }: LoadWeightsOptions,
): Promise<Map<Matrix, bigint>> {
  const paths = [...new Set(matrices.flatMap(({ sources }) => sources.map(({ path }) => path)))];
  const structs = new Map<Matrix, bigint>();
  const sources: Fields<typeof SOURCE>[] = [];
  let total = 0;
  for (const matrix of matrices) {
    const { columns, depth } = matrix;
    const shape = { format: FORMAT[matrix.format], columns, depth };
    const experts = matrix.sources.length;
    structs.set(matrix, heap.struct(MATRIX, { ...shape, panels: address, experts }));
    for (const { path, offset, format, transposedStride = 0 } of matrix.sources) {
      const stored = { file: paths.indexOf(path), offset, storedFormat: FORMAT[format] };
      sources.push({ ...shape, ...stored, transposedStride, panels: address });
      address += BigInt(expertBytes(matrix));
      total += columns * rowBytes(format, depth);
    }
  }
  const pointer = Deno.UnsafePointer.create;
  const pathList = heap.copy(BigUint64Array.from(paths, (path) => heap.copy(cString(path))));
  const sourceList = heap.array(SOURCE, sources);

  const report = (done: number) => onProgress?.({ stage: "load", name, done, total });
  report(0);
  throwIfAborted(signal);
  const cancel = () => device.cancel();
  signal?.addEventListener("abort", cancel);
  const loaded = () => Number(device.core.trd_bytes_loaded(device.engine));
  const timer = onProgress && setInterval(() => report(loaded()), PROGRESS_MILLISECONDS);
  try {
    await device.call((engine) =>
      device.core.trd_load(
        engine,
        pointer(pathList),
        paths.length,
        pointer(sourceList),
        sources.length,
      )
    );
  } finally {
    clearInterval(timer);
    signal?.removeEventListener("abort", cancel);
  }
  throwIfAborted(signal);
  report(total);
  return structs;
}
