// The ops that work along a sequence and keep nothing between steps: a segment is a whole sequence.
#include <string.h>

#include "engine.h"

// Columns are independent in a scan, so each task takes this many through a whole segment.
enum { SCAN_COLUMNS = 128 };

// Some of the columns of one segment's rows.
typedef struct {
  const trd_segment *segment;
  size_t first_row;
  size_t end_row;
  int first_column;
  int columns;
} piece;

typedef void visitor(const op_call *call, piece own, int thread);

typedef struct {
  const op_call *call;
  visitor *visit;
  int width;
  int piece_columns;
} sequence_job;

static void visit_piece(const void *argument, int index, int thread) {
  const sequence_job *job = argument;
  const int across = divide_up(job->width, job->piece_columns);
  piece own = {job->call->step->segments, .first_column = index % across * job->piece_columns};
  for (int i = 0; i < index / across; i++) own.first_row += own.segment++->length;
  own.end_row = own.first_row + own.segment->length;
  own.columns = min_int(job->piece_columns, job->width - own.first_column);
  job->visit(job->call, own, thread);
}

static trd_status each_piece(const op_call *call, visitor *visit, int width, int piece_columns) {
  const trd_step *step = call->step;
  int rows = 0;
  for (int i = 0; i < step->segment_count; rows += step->segments[i++].length) {
    if (step->segments[i].position != 0) return TRD_STATUS_BAD_STEP;
  }
  if (rows != step->rows) return TRD_STATUS_BAD_STEP;
  const sequence_job job = {call, visit, width, piece_columns};
  trd_pool_run(call->engine->pool, visit_piece, &job,
               step->segment_count * divide_up(width, piece_columns));
  return TRD_STATUS_OK;
}

static void copy_controls(const op_call *call, piece own, int thread) {
  const trd_unary *op = call->arguments;
  const float *controls = own.segment->controls ? own.segment->controls : op->in;
  for (size_t row = own.first_row; row < own.end_row; row++) {
    memcpy(op->out + row * op->width, controls, sizeof(float) * op->width);
  }
}

trd_status trd_run_controls(const op_call *call) {
  const int width = ((const trd_unary *)call->arguments)->width;
  for (int i = 0; i < call->step->segment_count; i++) {
    const trd_segment *segment = &call->step->segments[i];
    if (segment->controls && segment->control_count != width) return TRD_STATUS_BAD_STEP;
  }
  return each_piece(call, copy_controls, width, width);
}

static void normalize_segment(const op_call *call, piece own, int thread) {
  const trd_norm *op = call->arguments;
  const size_t at = own.first_row * op->width;
  call->engine->kernels->sequence_norm(op, op->in + at, own.segment->length, op->out + at);
}

trd_status trd_run_sequence_norm(const op_call *call) {
  return each_piece(call, normalize_segment, 1, 1);
}

static void scan_means(const op_call *call, piece own, int thread) {
  const trd_unary *op = call->arguments;
  double sums[SCAN_COLUMNS] = {0};
  for (size_t row = own.first_row; row < own.end_row; row++) {
    const size_t at = row * op->width + own.first_column;
    const double share = 1 / (double)(row - own.first_row + 1);
    for (int i = 0; i < own.columns; i++) {
      sums[i] += op->in[at + i];
      op->out[at + i] = (float)(sums[i] * share);
    }
  }
}

trd_status trd_run_running_mean(const op_call *call) {
  return each_piece(call, scan_means, ((const trd_unary *)call->arguments)->width, SCAN_COLUMNS);
}

static size_t memory_bytes(const trd_slots *op) { return sizeof(float) * SCAN_COLUMNS * op->count; }

static void scan_slots(const op_call *call, piece own, int thread) {
  const trd_slots *op = call->arguments;
  float *memory = memset(call->engine->plan.bytes + thread * memory_bytes(op), 0, memory_bytes(op));
  for (size_t row = own.first_row; row < own.end_row; row++) {
    const size_t at = row * op->width + own.first_column;
    const size_t first = row * op->count;
    memset(op->out + at, 0, sizeof(float) * own.columns);
    for (size_t s = 0; s < (size_t)op->count; s++) {
      call->engine->kernels->remember(
          op->values + at, op->writes[first + (size_t)op->order[first + s]], op->reads[first + s],
          own.columns, memory + s * SCAN_COLUMNS, op->out + at);
    }
  }
}

trd_status trd_run_slots(const op_call *call) {
  const trd_slots *op = call->arguments;
  for (size_t i = 0; i < (size_t)call->rows * op->count; i++) {
    const bool is_slot = op->order[i] >= 0 && (double)op->order[i] < op->count;
    if (!is_slot) return TRD_STATUS_BAD_STEP;
  }
  if (!trd_reserve(&call->engine->plan, call->engine->threads * memory_bytes(op))) {
    return TRD_STATUS_NO_MEMORY;
  }
  return each_piece(call, scan_slots, op->width, SCAN_COLUMNS);
}

static trd_kv_layer one_head(const trd_attend_all *op) {
  return (trd_kv_layer){.format = TRD_FORMAT_F32, .heads = 1, .head_width = op->head_width};
}

// Room for one head's pages, as many as the step could fill, and then for their addresses.
static size_t head_bytes(const op_call *call) {
  const trd_kv_layer layer = one_head(call->arguments);
  return divide_up(call->rows, TRD_PAGE_TOKENS) * (2 * kv_plane_bytes(&layer) + 64);
}

// Lays one head's keys and values out as cache pages, so that the usual kernel serves.
static void attend_head(const op_call *call, piece own, int thread) {
  const trd_attend_all *op = call->arguments;
  const trd_kernels *kernels = call->engine->kernels;
  const trd_kv_layer layer = one_head(op);
  const int length = own.segment->length;
  const size_t width = (size_t)op->heads * op->head_width;
  const size_t start = own.first_row * width + own.first_column;
  const size_t page_bytes = 2 * kv_plane_bytes(&layer);
  uint8_t *memory = call->engine->plan.bytes + thread * head_bytes(call);
  uint8_t **pages = (uint8_t **)(memory + divide_up(length, TRD_PAGE_TOKENS) * page_bytes);
  for (int i = 0; i < length; i++) {
    uint8_t *page = pages[i / TRD_PAGE_TOKENS] = memory + i / TRD_PAGE_TOKENS * page_bytes;
    trd_write_kv(kernels, &layer, op->keys + start + i * width, op->values + start + i * width, i,
                 page);
  }
  for (int first = 0; first < length; first += kernels->attend_rows) {
    trd_attention attention = {&layer, pages, .rows = min_int(kernels->attend_rows, length - first),
                               .scale = op->scale};
    for (int r = 0; r < attention.rows; r++) {
      attention.queries[r] = op->queries + start + (first + r) * width;
      attention.out[r] = op->out + start + (first + r) * width;
      attention.hi[r] = length;
    }
    kernels->attend(&attention, call->engine->scratch[thread].kernel);
  }
}

trd_status trd_run_attend_all(const op_call *call) {
  const trd_attend_all *op = call->arguments;
  if (!trd_reserve(&call->engine->plan, call->engine->threads * head_bytes(call))) {
    return TRD_STATUS_NO_MEMORY;
  }
  for (int i = 0; i < call->step->segment_count; i++) {
    const size_t length = call->step->segments[i].length;
    count_work(call, 0, 2 * length * length * op->heads * op->head_width);
  }
  return each_piece(call, attend_head, op->heads * op->head_width, op->head_width);
}

static void pool_segment(const op_call *call, piece own, int thread) {
  const trd_pool_rows *op = call->arguments;
  const trd_kernels *kernels = call->engine->kernels;
  const size_t width = op->width;
  const size_t first =
      op->pooling == TRD_POOLING_LAST ? own.end_row - 1 : own.first_row + own.segment->pool_from;
  float *out = op->out + (own.segment - call->step->segments) * width;
  memcpy(out, op->in + first * width, sizeof(float) * width);
  for (size_t row = first + 1; row < own.end_row && op->pooling != TRD_POOLING_FIRST; row++) {
    const float *x = op->in + row * width;
    if (op->pooling == TRD_POOLING_MEAN) {
      kernels->accumulate(x, 1, op->width, out);
    } else {
      for (size_t i = 0; i < width; i++)
        out[i] = x[i] > out[i] || __builtin_isnan(x[i]) ? x[i] : out[i];
    }
  }
  if (op->pooling != TRD_POOLING_MEAN) return;
  const trd_stage share = {NULL, TRD_STAGE_SCALE, 1 / (float)(own.end_row - first)};
  kernels->stage(&share, out, NULL, op->width, out);
}

trd_status trd_run_pool(const op_call *call) {
  const trd_step *step = call->step;
  if (call->rows != step->segment_count) return TRD_STATUS_BAD_STEP;
  for (const trd_segment *own = step->segments; own < step->segments + call->rows; own++) {
    if (own->pool_from < 0 || own->pool_from >= own->length) return TRD_STATUS_BAD_STEP;
  }
  return each_piece(call, pool_segment, 1, 1);
}
