import type { Progress } from "../progress.ts";

/** The sizes that all rows of a tile share. */
export interface JetShape {
  /** K, the atoms. */
  readonly nAtoms: number;
  /** q, the primaries: a row's own variables, each in a slot. */
  readonly nPrimaries: number;
  /** p, the length of the vector that a row explains. */
  readonly outDim: number;
  /** B, the borders: the decoder coefficients that derivatives are taken along. */
  readonly nBorders: number;
}

/** `rows` rows in flat, row-major arrays. The shapes below call their number n. */
export interface JetTile extends JetShape {
  /** n. */
  readonly rows: number;
  /** The factor of the logits inside the softmax. */
  readonly invTau: number;
  /** [n, q, 2]: each slot's atom, then its axis, or -1 for that atom's logit. */
  readonly primaries: Int32Array;
  /** [n, K]: the gates, with the softmax already applied. */
  readonly gateValues: Float64Array;
  /** [n, K]: 1 where an atom adds to the row, and otherwise 0. */
  readonly activeAtoms: Uint8Array;
  /** [n]. */
  readonly sqrtRowWeight: Float64Array;
  /** [n, K, p]: each atom's vector, not multiplied by its gate. */
  readonly decoded: Float64Array;
  /** [n, q, p]: the derivative of a slot's atom along that slot. */
  readonly decodedFirst: Float64Array;
  /** [n, q, q, p]: the same along two coordinates of one atom. */
  readonly decodedSecond: Float64Array;
  /** [B]: the atom that owns each border. */
  readonly betaAtoms: Int32Array;
  /** [n, B]: each border's basis function. */
  readonly betaBasisValues: Float64Array;
  /** [n, q, B]: its derivative along a coordinate of its atom. */
  readonly betaBasisFirst: Float64Array;
  /** [B, p]: the vector that each border multiplies. */
  readonly betaOutputs: Float64Array;
}

/** One row as plain data, for `packRows`. Each array is that row's part of a {@link JetTile}. */
export interface JetRow extends
  Pick<JetShape, "nAtoms" | "outDim">,
  Readonly<
    Record<
      | "gateValues"
      | `decoded${"" | "First" | "Second"}`
      | `beta${"Atoms" | "BasisValues" | "BasisFirst" | "Outputs"}`,
      ArrayLike<number>
    >
  > {
  /** What each slot holds, in any order. */
  readonly primaries: readonly (
    | { readonly kind: "logit"; readonly atom: number }
    | { readonly kind: "coordinate"; readonly atom: number; readonly axis: number }
  )[];
  /** Whether each atom adds to the row. */
  readonly activeAtoms: readonly boolean[];
  /** The square root of the row's weight. */
  readonly sqrtRowWeight: number;
}

/** What each kind of job takes beside the tile. */
export interface JetOperands {
  /** Nothing. */
  channels: object;
  /** `probe` [n, p]. */
  linear: Readonly<Record<"probe", Float64Array>>;
  /** `probe` [n, p], and the direction `vT` [n, q] and `vBeta` [n, B]. */
  bilinear: Readonly<Record<"probe" | "vT" | "vBeta", Float64Array>>;
  /** The weights `eTt` [n, q, q], `invVBeta` [n, q, B] and `betaInv` [B, B]. */
  trace: Readonly<Record<"eTt" | "invVBeta" | "betaInv", Float64Array>>;
}

/** The four channels, or one of the three contractions. */
export type JetKind = keyof JetOperands;

/**
 * The channels are `first` [n, q, p], `second` [n, q, q, p], `beta` [n, B, p] and `betaMixed`
 * [n, q, B, p]. A contraction gives `t` [n, q] and `beta` [n, B].
 */
export type JetResults<Kind extends JetKind> = Readonly<
  Record<
    Kind extends "channels" ? "first" | "second" | "beta" | "betaMixed" : "t" | "beta",
    Float64Array
  >
>;

/** Bytes that a job needs: its inputs, its results and all working memory. */
export type JetLedger = Readonly<
  Record<"fixedHost" | "hostPerRow" | "fixedDevice" | "devicePerRow", number>
>;

/** Where a job runs, and in what pieces. */
export interface JetPlan {
  /** The choice is final: what fails there is not tried again elsewhere. */
  readonly device: "cpu" | "cuda";
  /** As many rows as the budget holds, or all of them. */
  readonly tileRows: number;
  /** What that was worked out from. */
  readonly ledger: JetLedger;
}

/** The options of `openJets`. */
export interface JetsOptions {
  /** Follows the native library's first build. */
  readonly onProgress?: (progress: Progress) => void;
  /** Stops the opening, which then fails with the code `aborted`. */
  readonly signal?: AbortSignal;
  /** `cuda` fails rather than falling back. Default: `TROODON_DEVICE`, or `auto`. */
  readonly device?: "auto" | "cpu" | "cuda";
  /** Default: the least of the physical cores, the affinity mask and the cgroup's quota. */
  readonly threads?: number;
  /** The instruction set. Default: the best that this CPU has. */
  readonly isa?: "scalar" | "avx2" | "avxvnni" | "avx512bw" | "avx512" | "amx" | "neon";
  /** The host memory that one job's ledger may come to. Default 1 GB. */
  readonly memoryBytes?: number;
}

/** A validated, compact copy of a tile. `await using` frees it. */
export interface LoadedTile extends AsyncDisposable {
  /** Where the planner put it. */
  readonly device: JetPlan["device"];
  /** Computes the channels or a contraction. `into` takes earlier results, to overwrite them. */
  compute<Kind extends JetKind>(
    kind: Kind,
    operands: JetOperands[Kind],
    options?: { readonly into?: JetResults<Kind>; readonly signal?: AbortSignal },
  ): Promise<JetResults<Kind>>;
}

/** The options of `stream`. */
export interface StreamOptions {
  /** How many rows are coming, for the planner and `onProgress`. Default: Infinity. */
  readonly rows?: number;
  /** Called after each tile, with counts of rows. */
  readonly onProgress?: (progress: { readonly done: number; readonly total: number }) => void;
  /** Stops the work, which then fails with the code `aborted`. */
  readonly signal?: AbortSignal;
}

/** A curve or surface in p dimensions. */
export type Atom =
  /** `center + t direction` */
  | {
    readonly kind: "line";
    readonly center: ArrayLike<number>;
    readonly direction: ArrayLike<number>;
  }
  /** `center + cos(t) cos + sin(t) sin` */
  | ({ readonly kind: "circle" } & Readonly<Record<"center" | "cos" | "sin", ArrayLike<number>>>)
  | {
    readonly kind: "custom";
    /** How many coordinates it has. */
    readonly axes: number;
    /** Fills `value` [p] at `t` [axes], and `first` [axes, p] and `second` [axes, axes, p] if given. */
    evaluate(
      t: Float64Array,
      value: Float64Array,
      first?: Float64Array,
      second?: Float64Array,
    ): void;
  };

/** n targets to explain with a dictionary of K atoms, which have A coordinates in all. */
export interface FitProblem {
  /** The dictionary. */
  readonly atoms: readonly Atom[];
  /** p. */
  readonly outDim: number;
  /** [n, p]. */
  readonly targets: ArrayLike<number>;
  /** [n, A]: where to start, in the order of the atoms. Default: zeros. */
  readonly coordinates?: ArrayLike<number>;
  /** [n, K]: where to start. The last atom's stays as it is. Default: zeros. */
  readonly logits?: ArrayLike<number>;
  /** [n, K]: 1 or 0. Default: all active. */
  readonly activeAtoms?: ArrayLike<number>;
  /** Default 1. */
  readonly invTau?: number;
}

/** Where a fit stands. */
export interface Fit {
  /** The iterations so far, which is 0 at the start. */
  readonly iteration: number;
  /** [n, A]. Angles are not wrapped. */
  readonly coordinates: Float64Array;
  /** [n, K]. */
  readonly logits: Float64Array;
  /** [n, K]. */
  readonly gateValues: Float64Array;
  /** [n, p]: the mixtures. */
  readonly fitted: Float64Array;
  /** [n]: half the squared distance to the target. */
  readonly loss: Float64Array;
  /** [n]: 1 where the gradient promises less than the loss's rounding error. */
  readonly converged: Uint8Array;
}

/** The options of `fit`. */
export interface FitOptions {
  /** Newton needs fewer iterations where the residual stays large. Default `gauss-newton`. */
  readonly method?: "gauss-newton" | "newton";
  /** Default 100. */
  readonly maxIterations?: number;
  /** Called at the start and after each iteration, and awaited. The next one reuses the arrays. */
  readonly onIteration?: (fit: Fit) => unknown;
  /** Stops the work, which then fails with the code `aborted`. */
  readonly signal?: AbortSignal;
}

/** A pool of threads that computes row jets. Calls that overlap take turns. */
export interface Jets extends AsyncDisposable {
  /** The CPU's instruction set and threads. */
  readonly info: { readonly isa: string; readonly threads: number };
  /** Says how `rows` rows would be computed, and allocates nothing. */
  plan(kind: JetKind, shape: JetShape, rows?: number): Promise<JetPlan>;
  /** Validates and copies a tile once, for any number of jobs that each fit the budget whole. */
  load(tile: JetTile, options?: { readonly signal?: AbortSignal }): Promise<LoadedTile>;
  /**
   * Validates and computes tiles of one shape, each with its operands, and cuts those that exceed
   * the budget. The next part overwrites a part's arrays, and the source may reuse its own.
   */
  stream<Kind extends JetKind>(
    kind: Kind,
    tiles: Iterable<JetTile & JetOperands[Kind]> | AsyncIterable<JetTile & JetOperands[Kind]>,
    options?: StreamOptions,
  ): AsyncGenerator<JetResults<Kind> & { readonly firstRow: number; readonly rows: number }, void>;
  /** Moves each row's coordinates and logits to a local minimum of its distance to its target. */
  fit(problem: FitProblem, options?: FitOptions): Promise<Fit>;
  /** Fails the running calls, and stops the threads. `await using` calls it. */
  dispose(): Promise<void>;
}
