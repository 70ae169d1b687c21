// The op suite, which every back end must pass. A case builds a graph from random weights, and lists
// its steps: each is the number of tokens that each sequence adds.
import { BLOCK_FORMATS } from "../../src/formats/block_formats.ts";
import * as ops from "../../src/graph/ops.ts";
import { WEIGHT_FORMATS } from "../../src/graph/tensor.ts";

/** Token ids run from 0 to this, and then again. */
export const TOKENS = 53;

const given = (w, width, values) => ops.embedTokens(w.stored("f32", TOKENS, width, values));
const input = (w, width, spread = 1) => given(w, width, w.values(TOKENS * width, spread));

function formatCases(format) {
  const block = BLOCK_FORMATS[format].weights;
  const depth = { 1: 301, 32: 704, 256: 768 }[block];
  const narrow = block === 1 ? 37 : block;
  return [{
    name: `${format} gather`,
    steps: [[TOKENS]],
    build: (w) => ops.embedTokens(w.matrix(format, TOKENS, 2 * narrow)),
  }, {
    name: `${format} tied table`,
    steps: [[TOKENS]],
    build(w) {
      const matrix = w.matrix(format, TOKENS, narrow);
      return ops.linear(ops.embedTokens(matrix), { matrix });
    },
  }, {
    // Every height of tile, on either side of the thresholds for staging and for streaming.
    name: `${format} matmul`,
    steps: [[1], [2], [3], [4], [5], [6], [7], [14], [16], [19], [1, 2, 37]],
    build(w) {
      const x = input(w, depth);
      const [plain, biased] = [undefined, w.vector(70)].map((bias) =>
        ops.linear(x, { matrix: w.matrix(format, 70, depth), bias })
      );
      return ops.add(plain, biased);
    },
  }, {
    name: `${format} matmul of the largest codes`,
    steps: [[2], [13], [17], [19]],
    build(w) {
      const signs = Float32Array.from({ length: TOKENS * narrow }, (_, i) => i / narrow & 1 || -1);
      const x = given(w, narrow, signs);
      return [0x00, 0x7f, 0x80, 0xff]
        .map((fill) => w.stored(format, 3, narrow, w.blocks(format, 3 * narrow, fill)))
        .map((matrix) => ops.linear(x, { matrix }))
        .reduce(ops.add);
    },
  }];
}

function expertCase(format, width, renormalize) {
  return {
    name: `${format} experts`,
    steps: [[1], [5], [40]],
    build(w) {
      const x = input(w, width);
      // Rounded scores tie often.
      const scores = given(w, 7, w.values(TOKENS * 7, 2).map(Math.round));
      const routes = ops.route(scores, 3, renormalize);
      const hidden = ops.expertLinear(x, { matrix: w.matrix(format, width, width, 7) }, routes);
      const down = {
        matrix: w.matrix(format, 21, width, 7),
        scale: w.vector(147),
        bias: w.vector(147),
      };
      return ops.combine(ops.expertLinear(hidden, down, routes), routes, w.vector(7));
    },
  };
}

function attentionCase(cacheType, queryHeads, heads, headWidth, window, unseen = 0) {
  return {
    name: `${cacheType} attention, ${queryHeads}/${heads} heads of ${headWidth}, window ${window}`,
    cacheType,
    // Across the edges of key panels (16), pages (64) and chunks (256).
    steps: [[1, 17], [62, 1], [1, 1], [1, 0], [185, 0], [9, 3], [1, 1]],
    build(w) {
      const [q, k, v] = [queryHeads, heads, heads].map((count) => input(w, count * headWidth, 2));
      return ops.attend(q, k, v, { heads, headWidth, window, unseen });
    },
  };
}

function ropeCase(adjacent, headWidth, pairs) {
  return {
    name: `rope of ${pairs} ${adjacent ? "adjacent" : "split"} pairs in ${headWidth}`,
    steps: [[3], [9]],
    position: 1e6,
    build(w) {
      const angles = ops.angles(w.vector(pairs), 1.25);
      return ops.rope(input(w, 3 * headWidth), { angles, headWidth, adjacent });
    },
  };
}

function normCase(kind, width, span) {
  return {
    name: `${kind} of ${span} in ${width}`,
    steps: [[1], [20]],
    build(w) {
      const shift = kind === "layerNorm" ? w.vector(span) : undefined;
      return ops[kind](input(w, width, 3), { gain: w.vector(span), shift, epsilon: 1e-5 });
    },
  };
}

function activationCase(kind, spread) {
  return {
    name: `${kind} within ${spread}`,
    steps: [[1], [TOKENS]],
    build: (w) => ops[kind](input(w, 99, spread)),
  };
}

function conversionCase(from, format, transposed) {
  return {
    name: `${format} gather, loaded from ${transposed ? "transposed " : ""}${from}`,
    steps: [[TOKENS]],
    // The interpreter runs weights as stored. This is what conversion may cost, in parts of the largest.
    tolerance: { q8_0: 0.005, q4_0: 0.13, q4_k: 0.09, q6_k: 0.03 }[format],
    build(w) {
      const { sources: [source], ...matrix } = w.matrix(from, 600, 256);
      const transposedStride = transposed ? 600 * BLOCK_FORMATS[from].bytes : undefined;
      const factors = format === "q8_0" ? w.vector(256) : undefined;
      return ops.embedTokens({
        ...matrix,
        format,
        factors,
        sources: [{ ...source, transposedStride }],
      });
    },
  };
}

function coded(w, coding, format, columns, depth) {
  const bytes = Uint8Array.from({ length: columns * depth }, () => 256 * w.random.next());
  const { sources: [source], ...matrix } = w.stored(format, columns, depth, bytes);
  return { ...matrix, sources: [{ ...source, coding }] };
}

function codedCase(coding, format, depth) {
  return {
    name: `${coding} of ${depth} as ${format}`,
    steps: [[1], [7], [24]],
    build(w) {
      const own = format === "ternary" ? { divisor: 0.75 } : { scale: w.vector(83) };
      const weights = { matrix: coded(w, coding, format, 83, depth), bias: w.vector(83), ...own };
      // Whole numbers up to 256 make ties, and rows whose peak is 128 or -128.
      const values = w.values(TOKENS * depth, 300).map((x) => Math.max(-256, Math.min(256, x | 0)));
      return ops.linear(given(w, depth, values), weights);
    },
  };
}

function convolutionCase(format, depth, taps) {
  const weights = (w, columns, experts) => {
    const stored = Array.from(
      { length: experts },
      () => coded(w, "int4_rows", format, columns, depth * taps),
    );
    const sources = stored.flatMap(({ sources: [source] }) =>
      Array.from({ length: taps }, (_, tap) => ({ ...source, tap: [tap, taps] }))
    );
    return { matrix: { ...stored[0], depth, taps, sources }, bias: w.vector(columns * experts) };
  };
  return {
    name: `${format} convolutions of ${taps} taps, dilated and by expert`,
    steps: [[1], [24, 1, 13]],
    build(w) {
      const x = ops.linear(input(w, depth), weights(w, depth, 1), 4);
      return ops.expertLinear(x, weights(w, 70, 3), ops.route(input(w, 3), 2, false));
    },
  };
}

function codedTableCase(coding, format) {
  return {
    name: `a table of ${coding}`,
    steps: [[TOKENS]],
    build: (w) => ops.embedTokens(coded(w, coding, format, 70, 140), w.vector(70)),
  };
}

function encoderCase(pooling, heads, headWidth, longest) {
  return {
    name: `attention to all with ${heads} heads of ${headWidth}, and ${pooling} pooling`,
    steps: [[3], [longest, 17, 4]],
    settings: { outputs: 1, secondFrom: 2, poolFrom: 1 },
    build(w) {
      const [q, k, v] = [0, 1, 2].map(() => input(w, heads * headWidth, 2));
      const typed = ops.add(v, ops.embedTypes(w.matrix("f32", 2, v.width)));
      return ops.tanh(ops.pool(ops.attendAll(q, k, typed, headWidth), pooling));
    },
  };
}

function sequenceCase(name, build) {
  return { name, steps: [[1], [24, 1, 9]], build: (w) => build(input(w, 141, 2), w) };
}

const RECURRENT_STEPS = [[1, 5], [1, 1], [4, 2], [37, 0], [3, 4], [1, 2], [4, 4]];

function shortConvolutionCase(width, taps, silu, spareRows) {
  return {
    name: `a convolution of ${width} channels with ${taps} taps and ${spareRows} spare rows`,
    steps: RECURRENT_STEPS,
    spareRows,
    build: (w) => ops.convolve(input(w, width), w.vector(width * taps), { silu }),
  };
}

function deltaCase(keyHeads, valueHeads, keyWidth, valueWidth, tiled, spareRows) {
  return {
    name: `the delta rule, ${keyHeads}/${valueHeads} heads of ${keyWidth}/${valueWidth}`,
    steps: RECURRENT_STEPS,
    spareRows,
    build(w) {
      const [q, k] = [0, 1].map(() => input(w, keyHeads * keyWidth, keyWidth ** -0.5));
      const [decays, strengths] = [0, 1].map(() => ops.sigmoid(input(w, valueHeads, 4)));
      const rows = { q, k, v: input(w, valueHeads * valueWidth), decays, strengths };
      return ops.deltaRule(rows, { keyHeads, valueHeads, keyWidth, valueWidth, tiled });
    },
  };
}

/** Steps end with an image and a canvas by turns, and ask for every other row, backwards. */
function spanCase(window) {
  return {
    name: `attention of images and canvases, window ${window}`,
    tolerance: 4e-6,
    steps: [[9, 70], [30, 5], [240, 1], [4, 12]],
    fieldsOf(position, length, step) {
      const end = position + length;
      const span = { type: step % 2 ? "canvas" : "image", start: position + (length >> 2), end };
      const wanted = Array.from({ length: length + 1 >> 1 }, (_, i) => end - 1 - 2 * i);
      return { spans: [span], wanted, outputs: wanted.length };
    },
    build(w) {
      const [text, image, canvas] = [0, 1, 2].map(() => w.vector(1));
      const [q, k, v] = [4, 2, 2].map((heads) => input(w, heads * 24, 1.5));
      const values = ops.scaleByType(v, { text, image, canvas });
      const attended = ops.attend(q, k, values, { heads: 2, headWidth: 24, window });
      return ops.scaleByType(attended, { image, canvas });
    },
  };
}

/** Rounded logits tie, also across blocks, and cold rows give most strips no weight. */
function beliefCase(format, vocabulary, depth, kept) {
  return {
    name: `beliefs about ${vocabulary} tokens, mixing ${kept || "all"} in ${format}`,
    steps: [[1], [9]],
    // Ids must be exact, and they dwarf the probabilities beside them.
    within: 2e-4,
    build(w) {
      const logits = given(
        w,
        vocabulary,
        w.values(TOKENS * vocabulary, 3).map((x) => Math.round(x ** 3)),
      );
      const settings = w.values(2 * TOKENS).map((x, i) =>
        i % 2 ? Math.abs(x) : [0.7, 5, 0.1][i % 3]
      );
      const { mixture } = ops.believe(logits, given(w, 2, settings), 30, kept);
      return ops.mixTokens(w.matrix(format, vocabulary, depth), mixture);
    },
  };
}

function stripCase(format, depth) {
  return {
    name: `strips of a ${format} matrix`,
    steps: [[1], [20]],
    build(w) {
      const routes = Float32Array.from({ length: 2 * TOKENS }, (_, i) => i % 2 || i % 3);
      return ops.linearStrip(input(w, depth), w.matrix(format, 150, depth), given(w, 2, routes));
    },
  };
}

export const OP_CASES = [
  ...WEIGHT_FORMATS.flatMap(formatCases),
  {
    name: "a matmul of more rows than one task takes",
    steps: [[300]],
    build: (w) => ops.linear(input(w, 32), { matrix: w.matrix("q4_0", 600, 32) }),
  },
  {
    name: "a matmul of zero and tiny activations",
    steps: [[3]],
    build(w) {
      const values = w.values(TOKENS * 96).map((x, i) => x * [0, 1e-35, 1][(i >> 5) % 3]);
      return ops.linear(given(w, 96, values), { matrix: w.matrix("q8_0", 16, 96) });
    },
  },
  expertCase("f32", 19, false),
  expertCase("q8_0", 64, true),
  expertCase("q4_k", 256, true),
  attentionCase("f16", 3, 1, 64, 0),
  attentionCase("f32", 2, 2, 7, 0),
  attentionCase("f16", 4, 2, 24, 20),
  attentionCase("f32", 1, 1, 80, 100),
  attentionCase("f16", 2, 1, 16, 0, 1),
  ropeCase(false, 64, 32),
  ropeCase(false, 22, 7),
  ropeCase(true, 64, 32),
  ropeCase(true, 22, 7),
  normCase("rmsNorm", 576, 576),
  normCase("rmsNorm", 63, 21),
  normCase("layerNorm", 101, 101),
  ...["silu", "geluTanh", "gelu", "sigmoid", "softmax", "softplus"].flatMap((kind) =>
    [4, 200].map((x) => activationCase(kind, x))
  ),
  {
    name: "fused maps and positions",
    steps: [[1], [30]],
    build(w) {
      const positions = ops.embedPositions(w.matrix("f32", 31, 101));
      return ops.add(ops.mul(ops.scale(ops.silu(input(w, 101)), 0.3), input(w, 101)), positions);
    },
  },
  codedCase("int4_rows", "int4", 3),
  codedCase("int4_rows", "int4", 333),
  codedCase("int4_rows", "q4_0", 96),
  codedCase("ternary_rows", "ternary", 20),
  codedCase("ternary_rows", "ternary", 1028),
  codedTableCase("signed_int4_rows", "q4_0"),
  codedTableCase("int8_rows", "q8_0"),
  codedTableCase("ternary_rows", "ternary"),
  encoderCase("mean", 1, 32, 270),
  encoderCase("max", 3, 5, 65),
  encoderCase("first", 2, 16, 30),
  encoderCase("last", 2, 16, 30),
  convolutionCase("int4", 37, 4),
  convolutionCase("q4_0", 64, 2),
  sequenceCase(
    "a norm over the sequence",
    (x, w) => ops.sequenceNorm(x, { gain: w.vector(141), shift: w.vector(141), epsilon: 1e-5 }),
  ),
  sequenceCase("a computed table, looking back", (x) => ops.tabulate(ops.silu(x), TOKENS, 2)),
  sequenceCase("a running mean, clamped", (x) => ops.clamp(ops.runningMean(x), 0.5)),
  sequenceCase("slots", (x) => {
    const order = ops.controls({ length: 5, read: () => Float32Array.of(2, 0, 4, 1, 3) });
    const writes = ops.sigmoid(ops.slice(x, 3, 5));
    return ops.slots(x, writes, ops.slice(x, 139, 2, 5), order);
  }),
  shortConvolutionCase(531, 4, true, 0),
  shortConvolutionCase(19, 2, false, 3),
  shortConvolutionCase(16, 1, false, 0),
  deltaCase(1, 1, 32, 64, false, 0),
  deltaCase(2, 6, 9, 37, false, 3),
  deltaCase(2, 4, 16, 5, true, 2),
  activationCase("exp", 20),
  {
    name: "given, constant, joined and sliced rows",
    steps: [[1], [5, 2]],
    givenWidth: 7,
    build: (w) => ops.sliceHeads(ops.concat(ops.given(7), ops.constant(w.vector(14))), 7, 2, 4),
  },
  {
    name: "the best of logits that tie",
    steps: [[TOKENS]],
    build: (w) => ops.best(given(w, 700, w.values(TOKENS * 700, 60).map(Math.round))),
  },
  {
    name: "pb16i matmul",
    steps: [[1], [3], [4], [9, 2]],
    build: (w) =>
      ops.linear(input(w, 768), { matrix: { ...w.matrix("q4_k", 70, 768), format: "pb16i" } }),
  },
  ...[0, 8, 100].map(spanCase),
  beliefCase("f16", 8500, 21, 0),
  beliefCase("q4_0", 700, 288, 0),
  beliefCase("q8_0", 2100, 288, 5),
  beliefCase("f32", 300, 7, 32),
  beliefCase("q4_k", 90, 512, 0),
  beliefCase("q6_k", 90, 512, 0),
  stripCase("bf16", 37),
  stripCase("q6_k", 256),
  {
    name: "rope of part of each head, by given places",
    steps: [[9]],
    build(w) {
      const angles = ops.angles(w.vector(5), 1, input(w, 1, 40));
      return ops.rope(input(w, 66), { angles, headWidth: 22, adjacent: false, first: 11 });
    },
  },
  conversionCase("f32", "f32", true),
  conversionCase("f16", "f16", true),
  conversionCase("bf16", "q8_0", false),
  conversionCase("f32", "q4_0", true),
  conversionCase("f16", "q4_k", false),
  conversionCase("f32", "q6_k", false),
];
