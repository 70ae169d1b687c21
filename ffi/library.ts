import { systemError } from "../src/errors.ts";
import type { SlowOptions } from "../src/progress.ts";
import { SYMBOLS } from "./bindings.ts";
import { buildLibrary } from "./build.ts";
import { CORE, type Target } from "./targets.ts";

/** The functions of troodon.h that the core library has. */
export type Core = Deno.StaticForeignLibraryInterface<Omit<typeof SYMBOLS, "trd_kernel_table">>;

// Libraries stay open for the life of the process: their code is small and may still be running.
const opened = new Map<string, unknown>();

async function open<S extends Deno.ForeignLibraryInterface>(
  target: Target,
  symbols: S,
  options?: SlowOptions,
): Promise<Deno.StaticForeignLibraryInterface<S>> {
  const path = await buildLibrary(target, options);
  try {
    if (!opened.has(path)) opened.set(path, Deno.dlopen(path, symbols).symbols);
  } catch (error) {
    throw systemError(`open the native library "${path}"`, error);
  }
  return opened.get(path) as Deno.StaticForeignLibraryInterface<S>;
}

/** Opens the core library, building it on first use. */
export function openCore(options?: SlowOptions): Promise<Core> {
  const { trd_kernel_table: _, ...symbols } = SYMBOLS;
  return open(CORE, symbols, options);
}

/** The kernel table of a library that this CPU can run, building it on first use. */
export async function openKernels(
  target: Target,
  options?: SlowOptions,
): Promise<Deno.PointerValue> {
  const { trd_kernel_table } = SYMBOLS;
  return (await open(target, { trd_kernel_table }, options)).trd_kernel_table();
}
