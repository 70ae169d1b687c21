// The ops whose rows are independent of each other.
#include <string.h>

#include "engine.h"
#include "trigonometry.h"

static trd_status each_row(const op_call *call, void (*visit)(const void *, size_t), int width) {
  trd_each_row(call->engine, visit, call, call->rows, width);
  return TRD_STATUS_OK;
}

static const int32_t *gather_indices(const op_call *call) {
  const trd_gather *op = call->arguments;
  if (op->index == TRD_INDEX_TYPE) return call->step->types;
  return op->index == TRD_INDEX_POSITION ? call->step->positions : call->step->tokens;
}

static void gather_row(const void *job, size_t row) {
  const op_call *call = job;
  const trd_gather *op = call->arguments;
  const trd_matrix *table = op->table;
  float *out = op->out + row * table->depth;
  if (op->back > 0 && op->back > min_int(call->step->positions[row], (int)row)) {
    memset(out, 0, sizeof(float) * table->depth);
    return;
  }
  const int index = gather_indices(call)[row - op->back];
  const int column = index % TRD_PANEL_COLUMNS;
  const size_t stride = column_bytes(table->format, table->depth);
  if (table->unpacked) {
    call->engine->kernels->widen(table->panels + index * stride, table->format, table->depth, out);
  } else {
    table->kernels->decode(table->panels + (index - column) * stride, column, table->depth, out);
  }
  if (!op->scale) return;
  const trd_stage scaling = {NULL, TRD_STAGE_SCALE, op->scale[index]};
  call->engine->kernels->stage(&scaling, out, NULL, table->depth, out);
}

trd_status trd_run_gather(const op_call *call) {
  const trd_gather *op = call->arguments;
  const int32_t *indices = gather_indices(call);
  for (int row = 0; row < call->rows; row++) {
    if (indices[row] < 0 || indices[row] >= op->table->columns) return TRD_STATUS_BAD_STEP;
  }
  return each_row(call, gather_row, op->table->depth);
}

trd_status trd_run_pick(const op_call *call) {
  const trd_unary *op = call->arguments;
  for (size_t i = 0, width = op->width; i < (size_t)call->rows; i++) {
    const int row = call->step->outputs[i];
    if (row < 0 || row >= call->step->rows) return TRD_STATUS_BAD_STEP;
    memcpy(op->out + i * width, op->in + row * width, sizeof(float) * width);
  }
  return TRD_STATUS_OK;
}

static void norm_row(const void *job, size_t row) {
  const op_call *call = job;
  const trd_norm *op = call->arguments;
  call->engine->kernels->norm(op, op->in + row * op->width, op->out + row * op->width);
}

trd_status trd_run_norm(const op_call *call) {
  return each_row(call, norm_row, ((const trd_norm *)call->arguments)->width);
}

// Elements are independent, so a map is cut into pieces that fit L1 rather than into rows.
enum { MAP_PIECE = 2048 };

static void map_piece(const void *job, int index, int thread) {
  const op_call *call = job;
  const trd_map *op = call->arguments;
  const size_t first = (size_t)index * MAP_PIECE;
  const size_t left = (size_t)call->rows * op->width - first;
  const float *x = op->in + first;
  for (const trd_stage *stage = op->stages; stage < op->stages + op->stage_count; stage++) {
    call->engine->kernels->stage(stage, x, stage->operand ? stage->operand + first : NULL,
                                 left < MAP_PIECE ? (int)left : MAP_PIECE, op->out + first);
    x = op->out + first;
  }
}

trd_status trd_run_map(const op_call *call) {
  const size_t count = (size_t)call->rows * ((const trd_map *)call->arguments)->width;
  trd_pool_run(call->engine->pool, map_piece, call, (int)((count + MAP_PIECE - 1) / MAP_PIECE));
  return TRD_STATUS_OK;
}

static void angles_row(const void *job, size_t row) {
  const op_call *call = job;
  const trd_angles *op = call->arguments;
  float *out = op->out + row * 2 * op->count;
  for (int i = 0; i < op->count; i++) {
    // The angle is rounded to float32, as it was when the models were trained.
    const rotation turn = rotation_by((float)call->step->positions[row] * op->frequencies[i]);
    out[i] = (float)turn.cosine * op->scale;
    out[op->count + i] = (float)turn.sine * op->scale;
  }
}

trd_status trd_run_angles(const op_call *call) {
  enum { VALUES_PER_ANGLE = 32 };
  const trd_angles *op = call->arguments;
  return each_row(call, angles_row, op->count * VALUES_PER_ANGLE);
}

static void rope_row(const void *job, size_t row) {
  const op_call *call = job;
  const trd_rope *op = call->arguments;
  call->engine->kernels->rope(op, op->in + row * op->width, op->angles + row * 2 * op->pairs,
                              op->out + row * op->width);
}

trd_status trd_run_rope(const op_call *call) {
  return each_row(call, rope_row, ((const trd_rope *)call->arguments)->width);
}

static void softmax_row(const void *job, size_t row) {
  const op_call *call = job;
  const trd_unary *op = call->arguments;
  const trd_kernels *kernels = call->engine->kernels;
  const float *x = op->in + row * op->width;
  float *out = op->out + row * op->width;
  const float total = kernels->exponentiate(x, op->width, kernels->largest(x, op->width), 1, out);
  for (int i = 0; i < op->width; i++) out[i] /= total;
}

trd_status trd_run_softmax(const op_call *call) {
  return each_row(call, softmax_row, ((const trd_unary *)call->arguments)->width);
}

static void slice_row(const void *job, size_t row) {
  const trd_slice *op = ((const op_call *)job)->arguments;
  float *out = op->out + row * op->width;
  memcpy(out, op->in + row * op->in_width + op->first, sizeof(float) * op->count);
  for (int done = op->count; done < op->width; done *= 2) {
    memcpy(out + done, out, sizeof(float) * min_int(done, op->width - done));
  }
}

trd_status trd_run_slice(const op_call *call) {
  return each_row(call, slice_row, ((const trd_slice *)call->arguments)->width);
}
