import { ByteModelCursor, type ByteModelOptions } from "./byte_model_cursor.ts";
import { OpenFile } from "./files.ts";
import { foreignFile } from "./identify.ts";
import type { StoredTensor } from "./types.ts";

export interface ByteGptConfig {
  readonly vocabulary: number;
  readonly width: number;
  /** The ordinary layers. BGB's follow them. */
  readonly layers: number;
  readonly heads: number;
  /** The number of positions. */
  readonly block: number;
  readonly trailers: readonly "BGB"[];
  /** One for each BGB layer: `blk.${layers + i}` has `gates[i]`. */
  readonly gates: readonly number[];
}

/** A ByteGPT file. Its tensors are float32, often unaligned, and named as GPT-2's are in GGUF. */
export interface ByteGptCheckpoint {
  readonly format: "bytegpt";
  readonly path: string;
  readonly tensors: ReadonlyMap<string, StoredTensor>;
  readonly config: ByteGptConfig;
}

const HEADER_BYTES = 20;
const MAX_LAYERS = 1024;
const HEADER_LIMITS = [2 ** 20, 2 ** 16, MAX_LAYERS, 1024, 2 ** 20];

/** Whether a file's header is plausible. There is no magic number, so try other formats first. */
export function isByteGpt(file: OpenFile): boolean {
  return readHeader(file) !== undefined;
}

/** Lists a ByteGPT file's tensors and checks its length. No weight is read. */
export function readByteGpt(path: string, options: ByteModelOptions = {}): ByteGptCheckpoint {
  using file = OpenFile.open(path);
  const header = readHeader(file);
  if (!header) throw foreignFile(file, "a ByteGPT header");
  const { vocabulary, width, layers, block } = header;

  const cursor = new ByteModelCursor(file);
  cursor.position = HEADER_BYTES;
  cursor.floats("token_embd.weight", vocabulary, width);
  cursor.floats("position_embd.weight", block, width);
  for (let layer = 0; layer < layers; layer++) listLayer(cursor, layer, width);
  cursor.affine("output_norm", width);
  cursor.floats("output.weight", vocabulary, width);

  const gated = cursor.accept("BGB\x01");
  const length = gated ? cursor.integer("BGB's layer count", 4, 0, MAX_LAYERS) : 0;
  const gates = Array.from({ length }, (_, i) => {
    listLayer(cursor, layers + i, width);
    return cursor.scalar(`BGB's gate ${i}`);
  });
  cursor.finish("one BGB trailer", options);
  const config: ByteGptConfig = { ...header, trailers: gated ? ["BGB"] : [], gates };
  return { format: "bytegpt", path, tensors: cursor.tensors, config };
}

function readHeader(file: OpenFile): Omit<ByteGptConfig, "trailers" | "gates"> | undefined {
  if (file.size < HEADER_BYTES) return;
  const sizes = new Uint32Array(file.read(0, HEADER_BYTES).buffer);
  const [vocabulary, width, layers, heads, block] = sizes;
  const plausible = sizes.every((size, i) => size >= 1 && size <= HEADER_LIMITS[i]);
  if (plausible && width % heads === 0) return { vocabulary, width, layers, heads, block };
}

function listLayer(cursor: ByteModelCursor, layer: number, width: number): void {
  cursor.affine(`blk.${layer}.attn_norm`, width);
  cursor.affine(`blk.${layer}.attn_qkv`, 3 * width, width);
  cursor.affine(`blk.${layer}.attn_output`, width, width);
  cursor.affine(`blk.${layer}.ffn_norm`, width);
  cursor.affine(`blk.${layer}.ffn_up`, 4 * width, width);
  cursor.affine(`blk.${layer}.ffn_down`, width, 4 * width);
}
