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
  if (rows != call->rows) return TRD_STATUS_BAD_STEP;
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

static void gather_taps(const op_call *call, piece own, int thread) {
  static const float ZEROS[SCAN_COLUMNS];
  const trd_taps *op = call->arguments;
  const size_t count = op->count;
  for (size_t row = own.first_row; row < own.end_row; row++) {
    float *out = op->out + (row * op->in_width + own.first_column) * count;
    for (size_t j = 0; j < count; j++) {
      const size_t back = (count - 1 - j) * op->dilation;
      const float *x = back > row - own.first_row
                           ? ZEROS
                           : op->in + (row - back) * op->in_width + own.first_column;
#pragma GCC unroll 8
      for (int i = 0; i < own.columns; i++) out[i * count + j] = x[i];
    }
  }
}

trd_status trd_run_taps(const op_call *call) {
  return each_piece(call, gather_taps, ((const trd_taps *)call->arguments)->in_width, SCAN_COLUMNS);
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
