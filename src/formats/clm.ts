import { ByteModelCursor, type ByteModelOptions, hasTag } from "./byte_model_cursor.ts";
import { invalidFile, OpenFile } from "./files.ts";
import { foreignFile } from "./identify.ts";
import { weightCount } from "./tensor_layout.ts";
import type { StoredTensor } from "./types.ts";

export interface ClmConfig {
  readonly vocabulary: number;
  readonly width: number;
  /** Of each convolution, whose column `input * taps + tap` has the current row as its last tap. */
  readonly taps: number;
  /** Of the trunk. */
  readonly layers: number;
  readonly experts: number;
  /** The optional ones that the file has, in order. */
  readonly trailers: readonly ("CLMB" | "SLW" | "CLML")[];
  /** CLMB: `bind_a` and `bind_b`, whose results are combined before `output`. */
  readonly bind?: { readonly mode: "product" | "sum"; readonly width: number };
  /** SLW: the slot memory. */
  readonly slots?: { readonly count: number; readonly keyWidth: number; readonly gamma: number };
  /** CLML. `lane.up` and `lane.down` are [inputs, outputs], and `lane.down` has no bias. */
  readonly lane?: { readonly on: boolean; readonly rank: number; readonly tau: number };
}

/** A CLM ConvMoE file. Its tensors are `int4_rows` or float32, and often unaligned. */
export interface ClmCheckpoint {
  readonly format: "clm";
  readonly path: string;
  readonly tensors: ReadonlyMap<string, StoredTensor>;
  readonly config: ClmConfig;
}

/** A matrix of 4-bit codes, whose name and right shape are known only once all have been seen. */
type Block = Pick<StoredTensor, "shape" | "offset" | "bytes">;

const MAGIC = "CLM\x01";
/** The stem, the router and the readout. */
const FIXED_BLOCKS = 3;
/** Each tap is loaded as a matrix of its own. A window has only 24 rows for them to meet. */
const MOST_TAPS = 256;
const SHAPE_BYTES = 8;

/** Whether a file begins with CLM's magic number. */
export function isClm(file: OpenFile): boolean {
  return hasTag(file, 0, MAGIC);
}

/** Lists a CLM file's tensors and checks every shape and length. No weight is read. */
export function readClm(path: string, options: ByteModelOptions = {}): ClmCheckpoint {
  using file = OpenFile.open(path);
  const cursor = new ByteModelCursor(file);
  if (!cursor.accept(MAGIC)) throw foreignFile(file, "a CLM file of version 1");
  const length = cursor.integer("the block count", 1, FIXED_BLOCKS + 1);
  const blocks = Array.from({ length }, (_, i) => readBlock(cursor, `block ${i}`));
  const [stem] = blocks, [router, readout] = blocks.slice(-2);
  const [width, depth] = stem.shape, [experts] = router.shape, [vocabulary] = readout.shape;
  const taps = depth / width, layers = length - experts - FIXED_BLOCKS;
  if (depth % width) throw misshapen(cursor, "stem", stem, `a multiple of ${width} columns`);
  if (taps > MOST_TAPS) {
    throw misshapen(cursor, "stem", stem, `at most ${MOST_TAPS} taps of ${width} columns`);
  }
  if (layers < 0) {
    const room = `at most ${length - FIXED_BLOCKS} rows in a file of ${length} blocks`;
    throw misshapen(cursor, "router", router, room);
  }

  const norms = numbered("trunk_norm", layers);
  const convolutions = ["stem", ...numbered("trunk", layers), ...numbered("expert", experts)];
  convolutions.forEach((name, i) => listBlock(cursor, name, blocks[i], width, depth));
  listBlock(cursor, "router", router, experts, width);

  enterClmx(cursor);
  listVector(cursor, "token_embd.weight", vocabulary, width);
  for (const name of convolutions) listVector(cursor, `${name}.bias`, width);
  listVector(cursor, "router.bias", experts);
  listVector(cursor, "output.bias", vocabulary);
  for (const name of norms) listVector(cursor, `${name}.weight`, width);
  for (const name of norms) listVector(cursor, `${name}.bias`, width);
  listVector(cursor, "output_norm.weight", width);
  listVector(cursor, "output_norm.bias", width);

  const bind = cursor.accept("CLMB") ? readBind(cursor, width) : undefined;
  const slots = cursor.accept("SLW\x01") ? readSlots(cursor, width) : undefined;
  const lane = cursor.accept("CLML") ? readLane(cursor, width, vocabulary) : undefined;
  cursor.finish("the trailers CLMB, SLW and CLML, once each and in that order", options);
  if (!bind && readout.shape[1] !== width) {
    const expected = `${width} columns, or a CLMB trailer directly after CLMX`;
    throw misshapen(cursor, "output", readout, expected);
  }
  listBlock(cursor, "output", readout, vocabulary, bind?.width ?? width);

  const trailers = (["CLMB", "SLW", "CLML"] as const).filter((_, i) => [bind, slots, lane][i]);
  const config = { vocabulary, width, taps, layers, experts, trailers, bind, slots, lane };
  return { format: "clm", path, tensors: cursor.tensors, config };
}

function enterClmx(cursor: ByteModelCursor): void {
  const { file, position } = cursor;
  if (position === file.size) {
    throw invalidFile(
      file.path,
      `it ends at byte ${position}, before the CLMX section that holds the embedding, biases and ` +
        "norms, as files from older versions of anima do; export the model again with a newer one",
    );
  }
  if (!cursor.accept("CLMX")) {
    throw cursor.damaged("the tag", position, `is ${cursor.nextTag()}, expected "CLMX"`);
  }
  cursor.skip("CLMX's vector count", 1); // The shapes imply it, and anima never reads it.
}

function readBind(cursor: ByteModelCursor, width: number): ClmConfig["bind"] {
  const mode = cursor.integer("CLMB's mode", 1, 1, 2) === 1 ? "product" : "sum";
  const a = readBlock(cursor, "CLMB's first block"), [outputs] = a.shape;
  listBlock(cursor, "bind_a", a, outputs, width);
  listBlock(cursor, "bind_b", readBlock(cursor, "CLMB's second block"), outputs, width);
  listVector(cursor, "bind_a.bias", outputs);
  listVector(cursor, "bind_b.bias", outputs);
  return { mode, width: outputs };
}

function readSlots(cursor: ByteModelCursor, width: number): ClmConfig["slots"] {
  const count = cursor.integer("SLW's slot count", 4, 1);
  const keyWidth = cursor.integer("SLW's key width", 4, 1);
  cursor.integer("SLW's value width", 4, width, width);
  cursor.floats("slots.keys.weight", count, keyWidth);
  cursor.affine("slots.write", keyWidth, width);
  cursor.affine("slots.query", keyWidth, width);
  cursor.affine("slots.value", width, width);
  cursor.affine("slots.output", width, width);
  cursor.affine("slots.gate", 1, width);
  return { count, keyWidth, gamma: cursor.scalar("SLW's gamma") };
}

function readLane(cursor: ByteModelCursor, width: number, vocabulary: number): ClmConfig["lane"] {
  const on = cursor.integer("CLML's type", 1) !== 0;
  // A lane that is off is never run, so only its length matters.
  const rank = cursor.integer("CLML's rank", 4, on ? 1 : 0);
  const tau = cursor.scalar("CLML's tau", "at least 0", (tau) => tau >= 0 || !on);
  cursor.floats("lane.up.weight", width, rank);
  cursor.floats("lane.up.bias", rank);
  cursor.floats("lane.down.weight", rank, vocabulary);
  cursor.affine("lane.gate", 1, 2 * width);
  return { on, rank, tau };
}

function readBlock(cursor: ByteModelCursor, what: string): Block {
  const rows = cursor.integer(`the row count of ${what}`, 4, 1);
  const columns = cursor.integer(`the column count of ${what}`, 4, 1);
  const bytes = Math.ceil(rows * columns / 2) + 4 * rows;
  return { shape: [rows, columns], offset: cursor.skip(what, bytes), bytes };
}

function listBlock(cursor: ByteModelCursor, base: string, block: Block, ...shape: number[]): void {
  if (block.shape.join() !== shape.join()) {
    throw misshapen(cursor, base, block, `[${shape.join(", ")}]`);
  }
  const name = `${base}.weight`;
  cursor.tensors.set(name, { name, type: "int4_rows", path: cursor.file.path, ...block });
}

/** A float32 tensor with its count before it. */
function listVector(cursor: ByteModelCursor, name: string, ...shape: number[]): void {
  const count = weightCount(shape);
  cursor.integer(`the length of tensor "${name}"`, 4, count, count);
  cursor.floats(name, ...shape);
}

function misshapen(cursor: ByteModelCursor, base: string, block: Block, expected: string): Error {
  const why = `has the shape [${block.shape.join(", ")}], expected ${expected}`;
  return cursor.damaged(`tensor "${base}.weight"`, block.offset - SHAPE_BYTES, why);
}

function numbered(name: string, length: number): string[] {
  return Array.from({ length }, (_, i) => `${name}.${i}`);
}
