import { CUDA_HOST } from "../cuda/library.ts";
import { FORMAT } from "../ffi/bindings.ts";
import { jetsTarget } from "../ffi/jets/library.ts";
import { CORE, formatTarget, type Isa, kernelTarget, type Target } from "../ffi/targets.ts";

export interface Platform {
  readonly os: typeof Deno.build.os;
  /** Zig's name for it, with the oldest system that the libraries are to load on. */
  readonly zigTarget: string;
  readonly isas: readonly Isa[];
  readonly hasCuda?: boolean;
}

const X64: Isa[] = ["scalar", "avx2", "avxvnni", "avx512bw", "avx512"];
const ARM64: Isa[] = ["scalar", "neon"];

/** By `Deno.build.target`. */
export const PLATFORMS: Readonly<Record<string, Platform>> = {
  "x86_64-unknown-linux-gnu": {
    os: "linux",
    zigTarget: "x86_64-linux-gnu.2.27",
    isas: [...X64, "amx"],
    hasCuda: true,
  },
  "aarch64-unknown-linux-gnu": { os: "linux", zigTarget: "aarch64-linux-gnu.2.27", isas: ARM64 },
  "x86_64-apple-darwin": { os: "darwin", zigTarget: "x86_64-macos.11.0", isas: X64 },
  "aarch64-apple-darwin": { os: "darwin", zigTarget: "aarch64-macos.11.0", isas: ARM64 },
  "x86_64-pc-windows-msvc": {
    os: "windows",
    zigTarget: "x86_64-windows-gnu",
    isas: [...X64, "amx"],
    hasCuda: true,
  },
  "aarch64-pc-windows-msvc": { os: "windows", zigTarget: "aarch64-windows-gnu", isas: ARM64 },
};

/** The kernels' own library has these; see its `trd_format_table`. */
const FLOAT_TILE_FORMATS = ["f32", "f16", "bf16", "int4"];
export const SEPARATE_FORMATS: readonly string[] = Object.keys(FORMAT)
  .filter((name) => name !== "count" && !FLOAT_TILE_FORMATS.includes(name));

/** With all the formats, every library that a process on this platform can ask for. */
export function targetsOf({ isas, hasCuda }: Platform, formats = SEPARATE_FORMATS): Target[] {
  const kernels = isas.map(kernelTarget);
  return [
    CORE,
    ...kernels,
    ...isas.map(jetsTarget),
    ...formats.flatMap((format) => kernels.map((one) => formatTarget(one, format))),
    ...hasCuda ? [CUDA_HOST] : [],
  ];
}
