// Troodon's native interface. `deno task bindgen` turns this file into bindings.ts, so it keeps to
// enums, plain structs and prototypes.
//
// Tensors are dense row-major float32. An op's result never overlaps its inputs. The caller has
// checked shapes; what varies from step to step (token ids, positions) is checked here as well.
#ifndef TROODON_H
#define TROODON_H

#include <stdint.h>

#ifdef _WIN32
#define TRD_API __declspec(dllexport)
#else
#define TRD_API __attribute__((visibility("default")))
#endif
// A call that may take long. Its binding runs off the event loop and returns a promise.
#define TRD_SLOW TRD_API

typedef enum {
  TRD_STATUS_OK,
  TRD_STATUS_CANCELLED,
  TRD_STATUS_NO_MEMORY,
  TRD_STATUS_BAD_STEP,
  TRD_STATUS_READ_FAILED,
} trd_status;

typedef enum {
  TRD_ISA_SCALAR,
  TRD_ISA_AVX2,
  TRD_ISA_AVXVNNI,
  TRD_ISA_AVX512,
  TRD_ISA_NEON,
  TRD_ISA_AMX,
  TRD_ISA_AVX512BW,
} trd_isa;

typedef enum {
  TRD_FORMAT_F32,
  TRD_FORMAT_F16,
  TRD_FORMAT_BF16,
  TRD_FORMAT_Q8_0,
  TRD_FORMAT_Q4_0,
  TRD_FORMAT_Q4_1,
  TRD_FORMAT_Q5_0,
  TRD_FORMAT_Q5_1,
  TRD_FORMAT_IQ4_NL,
  TRD_FORMAT_MXFP4,
  TRD_FORMAT_Q2_K,
  TRD_FORMAT_Q3_K,
  TRD_FORMAT_Q4_K,
  TRD_FORMAT_Q5_K,
  TRD_FORMAT_Q6_K,
  TRD_FORMAT_IQ4_XS,
  TRD_FORMAT_TQ1_0,
  TRD_FORMAT_TQ2_0,
  // Q4_0 blocks whose d is 1, which meet float activations.
  TRD_FORMAT_INT4,
  // Blocks of 128 weights from -1 to 1, laid out as TQ2_0's codes. They meet BitLinear's
  // activations.
  TRD_FORMAT_TERNARY,
  // Q4_K with whole-number scales, derived while loading. A weight is (code - 8) * scale *
  // 2^exponent + addend. A column has one exponent, the least that lets every scale fit int16.
  TRD_FORMAT_PB16I,
  TRD_FORMAT_COUNT,
} trd_format;

// Whole numbers that run on through a file, low bits first, with no blocks and no scales.
typedef enum {
  TRD_CODING_NONE,
  // A nibble less 8.
  TRD_CODING_INT4_ROWS,
  TRD_CODING_SIGNED_INT4_ROWS,
  TRD_CODING_INT8_ROWS,
  // Two bits: 1 is 1, 2 is -1, and the others are 0.
  TRD_CODING_TERNARY_ROWS,
} trd_coding;

typedef enum {
  // Output columns that share a panel, one to a vector lane.
  TRD_PANEL_COLUMNS = 16,
  // A matrix is padded with zeros to a whole number of strips.
  TRD_STRIP_COLUMNS = 64,
  TRD_PAGE_TOKENS = 64,
  TRD_MAX_HEAD_WIDTH = 1024,
  TRD_MAX_TAPS = 16,
  // The delta rule's state is kept in blocks of this many values.
  TRD_STATE_COLUMNS = 32,
  TRD_MAX_THREADS = 512,
  TRD_LOGIT_BLOCK = 256,
} trd_limit;

// ---- Weights ----

typedef struct trd_format_kernels trd_format_kernels;

// `experts` matrices of [columns, depth], one after another, each a run of panels.
typedef struct {
  const uint8_t *panels;
  const trd_format_kernels *kernels;
  int32_t format;
  int32_t columns;
  int32_t depth;
  int32_t experts;
  // A float table that is only looked up has its columns one after another, in place of panels.
  int32_t unpacked;
} trd_matrix;

// One [columns, depth] matrix to read from a file into `panels`.
typedef struct {
  uint8_t *panels;
  // Null, or `depth` values that each column is multiplied by if it is converted.
  const float *factors;
  int64_t offset;
  // Zero when each column's weights lie together. Otherwise the file holds floats as
  // [depth, columns], with rows that start this many bytes apart.
  int64_t transposed_stride;
  int32_t file;
  int32_t stored_format;
  // Differs from `stored_format` only where that is a float format and this has an encoder,
  // or where this is PB16I.
  int32_t format;
  // If set, the file's numbers become blocks of `stored_format`, padded with zeros, whose d is 1.
  int32_t coding;
  // The file holds `tap_count` such matrices with their numbers taking turns, and this is number
  // `tap`.
  int32_t tap_count;
  int32_t tap;
  int32_t unpacked;
  int32_t columns;
  int32_t depth;
} trd_source;

// ---- Ops ----

typedef enum {
  TRD_OP_GATHER,
  TRD_OP_PICK,
  TRD_OP_MATMUL,
  TRD_OP_NORM,
  TRD_OP_MAP,
  TRD_OP_ANGLES,
  TRD_OP_ROPE,
  TRD_OP_KV_WRITE,
  TRD_OP_ATTEND,
  TRD_OP_ROUTE,
  TRD_OP_COMBINE,
  TRD_OP_SOFTMAX,
  TRD_OP_SLICE,
  TRD_OP_CONTROLS,
  TRD_OP_SEQUENCE_NORM,
  TRD_OP_RUNNING_MEAN,
  TRD_OP_SLOTS,
  TRD_OP_ATTEND_ALL,
  TRD_OP_POOL,
  TRD_OP_GIVEN,
  TRD_OP_CONSTANT,
  TRD_OP_CONCAT,
  TRD_OP_BEST,
  TRD_OP_CONVOLVE,
  TRD_OP_DELTA_RULE,
  TRD_OP_SCALE_BY_TYPE,
  TRD_OP_BELIEVE,
  TRD_OP_MIX,
} trd_op_code;

// SECOND is the second text of a pair. The rows of an image or a canvas make a span.
typedef enum {
  TRD_ROW_TYPE_TEXT,
  TRD_ROW_TYPE_SECOND,
  TRD_ROW_TYPE_IMAGE,
  TRD_ROW_TYPE_CANVAS,
  TRD_ROW_TYPE_COUNT,
} trd_row_type;

typedef enum {
  TRD_INDEX_TOKEN,
  TRD_INDEX_POSITION,
  TRD_INDEX_TYPE,
} trd_index;

// out[r] = the table's column for row r's token, position or type, times its `scale` if there is
// one.
typedef struct {
  const trd_matrix *table;
  const float *scale;
  float *out;
  int32_t index;
  // Looks up this many rows back instead, and gives zeros if that is before the sequence.
  int32_t back;
} trd_gather;

// The arguments of the ops that need no more:
//   PICK           out[i] = in[outputs[i]]
//   SOFTMAX        out[r] = softmax(in[r])
//   BEST           out[r] = the index of in[r]'s largest value, and softmax(in[r]) there
//   GIVEN          out = the `given` rows of each segment, or zeros if it has none
//   CONSTANT       out[r] = `in` itself
//   CONTROLS       out[r] = the controls of row r's segment, or `in` itself if it has none
//   RUNNING_MEAN   out[r] = the mean of the segment's rows up to r
typedef struct {
  const float *in;
  float *out;
  int32_t width;
} trd_unary;

// out[r] = in[r] * factors[row r's type]
typedef struct {
  const float *in;
  const float *factors;
  float *out;
  int32_t width;
} trd_scale_by_type;

// settings[r] is a temperature and a number from 0 to 1. With p = softmax(cap * tanh(in[r] / cap) /
// temperature), out[r] is a mixture, and then the argmax, the first id at which p's running sum
// reaches that number, and p's entropy. The mixture is p, or if `kept` is above zero that many ids,
// the likeliest first, and then their shares of what they have together.
typedef struct {
  const float *in;
  const float *settings;
  float *out;
  int32_t width;
  int32_t kept;
  float cap;
  float inverse_cap;
} trd_believe;

// out[r] = a weighted sum of the table's columns. in[r] begins with a weight for each, or if
// `chosen` is above zero with that many ids and then their weights.
typedef struct {
  const trd_matrix *table;
  const float *in;
  float *out;
  int32_t in_width;
  int32_t chosen;
} trd_mix;

// out[r] = left[r], then right[r]
typedef struct {
  const float *left;
  const float *right;
  float *out;
  int32_t left_width;
  int32_t right_width;
} trd_concat;

// out[r][i] = in[r][first + i / count * stride + i % count]
typedef struct {
  const float *in;
  float *out;
  int32_t in_width;
  int32_t width;
  int32_t first;
  int32_t count;
  int32_t stride;
} trd_slice;

// `scale` and `bias` have a value for each column of each expert, and either may be null.
typedef struct {
  const trd_matrix *matrix;
  const float *scale;
  const float *bias;
  float *out;
  // For TERNARY alone: the result is then divided by this, and by the factor of its row's codes.
  float divisor;
} trd_target;

// out[r] = matrix * in[r] * scale + bias, for targets that agree in format, depth and experts. With
// `routes`, a row of `out` holds one product for each chosen expert, and so does a row of `in`
// if `input_per_choice` is set.
typedef struct {
  const float *in;
  const trd_target *targets;
  const float *routes;
  int32_t target_count;
  int32_t choices;
  int32_t input_per_choice;
  // Above 1, this is a causal convolution over whole sequences. Each expert has `taps` matrices,
  // and out[r] sums, for j rising, matrix j * in[r - (taps - 1 - j) * dilation]. Earlier rows are
  // zero.
  int32_t taps;
  int32_t dilation;
} trd_matmul;

// Each `span` values become (x - mean) / sqrt(variance + epsilon) * gain + shift. The mean counts
// as zero unless `centered` is set, and `shift` may be null. SEQUENCE_NORM takes one mean and one
// variance from all the rows of a segment.
typedef struct {
  const float *in;
  const float *gain;
  const float *shift;
  float *out;
  int32_t width;
  int32_t span;
  int32_t centered;
  float epsilon;
} trd_norm;

typedef enum {
  TRD_STAGE_ADD,
  TRD_STAGE_MUL,
  TRD_STAGE_SCALE,
  TRD_STAGE_SILU,
  TRD_STAGE_GELU_TANH,
  TRD_STAGE_GELU,
  TRD_STAGE_SIGMOID,
  TRD_STAGE_CLAMP,
  TRD_STAGE_TANH,
  TRD_STAGE_SOFTPLUS,
  TRD_STAGE_EXP,
  TRD_STAGE_COUNT,
} trd_stage_kind;

typedef struct {
  const float *operand;
  int32_t kind;
  float constant;
} trd_stage;

// Passes every element through the stages in turn.
typedef struct {
  const float *in;
  const trd_stage *stages;
  float *out;
  int32_t stage_count;
  int32_t width;
} trd_map;

// out[r] = scale * (`count` cosines, then `count` sines) of row r's position times each frequency.
typedef struct {
  const float *frequencies;
  // Null, or what each row has in place of its position.
  const float *places;
  float *out;
  int32_t count;
  float scale;
} trd_angles;

// Turns `pairs` pairs of each head, from its channel `first` on: (2i, 2i + 1) if `adjacent`,
// otherwise (i, i + pairs).
typedef struct {
  const float *in;
  const float *angles;
  float *out;
  int32_t width;
  int32_t head_width;
  int32_t first;
  int32_t pairs;
  int32_t adjacent;
} trd_rope;

// One layer's share of a cache page, `offset` bytes into it. Each head has its keys, as panels of
// 16 positions, and then its values, a row a position. Both pad the head to a multiple of 16.
typedef struct {
  int64_t offset;
  int32_t table;
  int32_t format;
  int32_t heads;
  int32_t head_width;
  // How many positions a query sees, its own included; zero for all of them.
  int32_t window;
  // How many of a sequence's first positions no later one sees.
  int32_t unseen;
} trd_kv_layer;

typedef struct {
  const float *keys;
  const float *values;
  const trd_kv_layer *layer;
} trd_kv_write;

// out = softmax(scale * queries * keys) * values, over what the cache holds. A row sees its own and
// earlier positions. A canvas's rows see all of it, and what its first would. An image's see all of
// it too, but only in a layer with a window that holds it.
typedef struct {
  const float *queries;
  const trd_kv_layer *layer;
  float *out;
  int32_t heads;
  float scale;
} trd_attend;

// out[r] = the ids of the `choices` likeliest experts, rising, then their probabilities.
typedef struct {
  const float *in;
  float *out;
  int32_t experts;
  int32_t choices;
  int32_t renormalize;
} trd_route;

// out[r] = the sum over row r's choices of probability * product, times the expert's entry in
// `scales` unless that is null.
typedef struct {
  const float *in;
  const float *routes;
  const float *scales;
  float *out;
  int32_t width;
  int32_t choices;
} trd_combine;

// A memory of `count` slots, zero at the start of each segment. Row by row, slot s moves towards
// values[r] by the share writes[r][order[r][s]], and out[r] = the sum of reads[r][s] * slot s.
typedef struct {
  const float *values;
  const float *writes;
  const float *reads;
  const float *order;
  float *out;
  int32_t width;
  int32_t count;
} trd_slots;

// Attention of each row to all the rows of its segment, with keys and values in float32.
typedef struct {
  const float *queries;
  const float *keys;
  const float *values;
  float *out;
  int32_t heads;
  int32_t head_width;
  float scale;
} trd_attend_all;

// out[r] = the sum over j of weights[j] * in[r - (taps - 1 - j)], channel by channel, and then silu
// if that is set. Rows before a sequence are zero. `offset` bytes into a sequence's state lies a
// ring of its last `taps` - 1 + `spare_rows` rows.
typedef struct {
  const float *in;
  const float *weights;
  float *out;
  int64_t offset;
  int32_t spare_rows;
  int32_t width;
  int32_t taps;
  int32_t silu;
} trd_convolve;

// The gated delta rule. Value head j uses key head j % key_heads if `tiled` is set, and otherwise
// j / (value_heads / key_heads). `offset` bytes into a sequence's state lie each value head's
// blocks of [key_width, TRD_STATE_COLUMNS], and then a log of `spare_rows` rows of all inputs but
// queries.
typedef struct {
  const float *queries;
  const float *keys;
  const float *values;
  const float *decays;
  const float *strengths;
  float *out;
  int64_t offset;
  int32_t spare_rows;
  int32_t key_heads;
  int32_t value_heads;
  int32_t key_width;
  int32_t value_width;
  int32_t tiled;
} trd_delta_rule;

typedef enum {
  TRD_POOLING_MEAN,
  TRD_POOLING_MAX,
  TRD_POOLING_FIRST,
  TRD_POOLING_LAST,
} trd_pooling;

// out[i] = the rows of segment i from its `pool_from` on, made into one. Each has one output.
typedef struct {
  const float *in;
  float *out;
  int32_t width;
  int32_t pooling;
} trd_pool_rows;

typedef struct {
  // The struct that `code` names.
  const void *arguments;
  int32_t code;
  // Whether the op has one row for each output rather than one for each token.
  int32_t on_outputs;
} trd_op;

// ---- Steps ----

// Consecutive tokens of one sequence. Segments follow one another through the step's rows.
typedef struct {
  // [tables][page_count], by position. A page that no query can see may be null.
  uint8_t *const *pages;
  uint8_t *state;
  const float *controls;
  const float *given;
  // How many positions the state has taken in for good, before and after this step. Those from
  // `settled` up to `position` are in its log, and those from `settling` on will be.
  int32_t settled;
  int32_t settling;
  int32_t given_count;
  int32_t page_count;
  int32_t control_count;
  int32_t pool_from;
  int32_t position;
  int32_t length;
} trd_segment;

// What one op did. The bytes are those of weights, keys and values.
typedef struct {
  int64_t microseconds;
  int64_t bytes;
  int64_t multiply_adds;
} trd_timing;

typedef struct {
  const trd_op *ops;
  // Null, or zeros for each op to add to.
  trd_timing *timings;
  const trd_segment *segments;
  const int32_t *tokens;
  const int32_t *positions;
  const int32_t *types;
  // Two for each row: the first position of its span and the one after it. Text is a span a row.
  const int32_t *spans;
  // The rows whose results are wanted, segment by segment.
  const int32_t *outputs;
  int32_t op_count;
  int32_t segment_count;
  int32_t rows;
  int32_t output_count;
} trd_step;

// ---- Functions ----

typedef struct trd_kernels trd_kernels;
// A thread pool with one set of kernels. It runs one slow call at a time.
typedef struct trd_engine trd_engine;

// An instruction set's library exports these two, and the library of a quantized format the second,
// which is null for a format that it lacks. Call them only if the CPU supports the instruction set.
TRD_API const trd_kernels *trd_kernel_table(void);
TRD_API const trd_format_kernels *trd_format_table(int32_t format);

// Keeps the library that holds `address` in memory for good. Deno unloads libraries as it exits,
// which would crash a thread that still runs in one.
TRD_API void trd_keep_loaded(const void *address);

TRD_API int32_t trd_cpu_supports(int32_t isa);

// Reads at most `capacity` bytes of a file under /proc or /sys, which Deno opens only with every
// permission granted. Returns how many, or -1.
TRD_API int32_t trd_read_system_file(const char *path, uint8_t *out, int32_t capacity);

// Zeroed, page-aligned memory that is committed as it is touched, or null.
TRD_API void *trd_allocate(int64_t bytes);
TRD_API void trd_release(void *memory, int64_t bytes);

// Null if the threads or their memory cannot be had.
TRD_API trd_engine *trd_engine_create(const trd_kernels *kernels, int32_t threads);
TRD_API void trd_engine_destroy(trd_engine *engine);
// While the flag is set, slow calls stop early with TRD_STATUS_CANCELLED. Any thread may set it.
TRD_API void trd_set_cancelled(trd_engine *engine, int32_t cancelled);
// How many bytes the current or last trd_load has read.
TRD_API int64_t trd_bytes_loaded(trd_engine *engine);

TRD_SLOW int32_t trd_load(trd_engine *engine, const char *const *paths, int32_t path_count,
                          const trd_source *sources, int32_t source_count);
TRD_SLOW int32_t trd_run(trd_engine *engine, const trd_step *step);
// The same, for a step so short that handing it to another thread would show.
TRD_API int32_t trd_run_brief(trd_engine *engine, const trd_step *step);
// Writes `count` floats as GGUF blocks of a format that has an encoder.
TRD_SLOW int32_t trd_encode(trd_engine *engine, const float *values, int64_t count, int32_t format,
                            uint8_t *blocks);

// The exact integers, one int64 a column, of a PB16I matrix's product with one row. It lets a back
// end be checked to the last bit, which a float32 result would hide.
TRD_SLOW int32_t trd_integer_product(trd_engine *engine, const trd_matrix *matrix, const float *x,
                                     uint8_t *out);

// The largest of each TRD_LOGIT_BLOCK logits, or NaN where one of them is.
TRD_API void trd_block_maxima(const trd_engine *engine, const float *logits, int32_t count,
                              float *maxima);
// weights[i] = exp((logits[i] - max) * scale), and the sum of each TRD_LOGIT_BLOCK of them.
TRD_API void trd_block_weights(const trd_engine *engine, const float *logits, int32_t count,
                               float max, float scale, float *weights, float *sums);

typedef enum {
  TRD_PROBE_READ,
  TRD_PROBE_FLOAT,
  TRD_PROBE_INT8,
} trd_probe_kind;

// Loads every thread with nothing but reads of `memory`, or multiply-adds, and returns how many
// bytes or multiply-adds that was. Timing it gives the machine's limit.
TRD_SLOW double trd_probe(trd_engine *engine, int32_t kind, const uint8_t *memory, int64_t bytes);

#endif
