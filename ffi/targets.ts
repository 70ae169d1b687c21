import type { ISA } from "./bindings.ts";

/** An instruction set that the kernels can be built for. */
export type Isa = keyof typeof ISA;

/** One shared library: the C files of a folder, and the flags that set it apart. */
export interface Target {
  readonly name: string;
  readonly folder: "core" | "kernels" | "quantized" | "jets" | "cuda/host";
  readonly flags: readonly string[];
  /** C files of other folders that it has too. */
  readonly borrowed?: readonly string[];
  /** The text of its folder, where sources.ts leaves that out so as not to slow every start. */
  readonly sources?: Readonly<Record<string, string>>;
}

/** The same bits on every CPU need the compiler to fuse nothing on its own. */
export const COMMON_FLAGS: readonly string[] = [
  "-std=gnu11",
  "-O2",
  "-ffp-contract=off",
  "-fno-math-errno",
  "-fno-strict-aliasing",
  "-fvisibility=hidden",
];

const AVX2 = ["-mavx2", "-mfma", "-mf16c"];
const AVX512 = ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"];
const AVX512_VNNI = ["-DTRD_AVX512", "-DTRD_VNNI", ...AVX2, ...AVX512, "-mavx512vnni"];

/** Every instruction set's flags, from the slowest set to the fastest. */
export const ISA_FLAGS: Readonly<Record<Isa, readonly string[]>> = {
  scalar: [],
  // The one spelling that gcc, clang and zig all take.
  neon: ["-DTRD_NEON", "-mcpu=generic+dotprod"],
  avx2: ["-DTRD_AVX2", ...AVX2],
  avxvnni: ["-DTRD_AVX2", "-DTRD_VNNI", ...AVX2, "-mavxvnni"],
  avx512bw: ["-DTRD_AVX512", ...AVX2, ...AVX512],
  avx512: AVX512_VNNI,
  amx: [...AVX512_VNNI, "-DTRD_AMX"],
};

/** Threads, loading and the op loop, for the baseline of the architecture. */
export const CORE: Target = { name: "core", folder: "core", flags: [] };

/** Each instruction set is a library of its own, so a machine builds only the one it uses. */
export function kernelTarget(isa: Isa): Target {
  return { name: isa, folder: "kernels", flags: ISA_FLAGS[isa] };
}

/** So is each quantized format: all of them together would take half a minute to compile. */
export function formatTarget({ name, flags }: Target, format: string): Target {
  const unpacker = `-DTRD_UNPACKER=${format.toUpperCase()}`;
  return { name: `${name}-${format}`, folder: "quantized", flags: [...flags, unpacker] };
}
