// Writing keys and values into the paged cache, and cutting attention over it into tasks.
#include <string.h>

#include "../step_rules.h"
#include "engine.h"

// Rows [first, first + count) of one segment, for one key-value head. For attention, a segment has
// a row for each of its tokens, or outputs, and each query head that shares the key-value head.
typedef struct {
  const trd_segment *segment;
  // Where the segment begins among the op's rows.
  int segment_row;
  int head;
  int first;
  int count;
} piece;

typedef struct {
  const op_call *call;
  piece *pieces;
} cache_job;

static trd_interval seen_by(const op_call *call, const trd_kv_layer *layer, size_t row) {
  const trd_step *step = call->step;
  const size_t at = step_row(call, row);
  return visible_to(layer, step->positions[at], step->types[at], step->spans + 2 * at);
}

static trd_status run_pieces(const op_call *call, const trd_kv_layer *layer, int rows_per_token,
                             int piece_rows, trd_task *task) {
  const trd_step *step = call->step;
  const size_t most = (size_t)call->rows * rows_per_token / piece_rows + step->segment_count;
  const cache_job job = {call,
                         trd_reserve(&call->engine->plan, sizeof(piece) * most * layer->heads)};
  if (!job.pieces) return TRD_STATUS_NO_MEMORY;
  int count = 0;
  for (int i = 0, row = 0, end = 0, end_in_step = 0; i < step->segment_count; i++, row = end) {
    const trd_segment *segment = &step->segments[i];
    end_in_step += segment->length;
    if (end_in_step > step->rows || !has_pages(segment, layer)) return TRD_STATUS_BAD_STEP;
    for (; end < call->rows && step_row(call, end) < (size_t)end_in_step; end++) {
      const trd_interval seen = seen_by(call, layer, end);
      if (!sees_within(segment, layer, seen)) return TRD_STATUS_BAD_STEP;
    }
    const int rows = (end - row) * rows_per_token;
    for (int head = 0; head < layer->heads; head++) {
      for (int first = 0; first < rows; first += piece_rows) {
        job.pieces[count++] = (piece){segment, row, head, first, min_int(piece_rows, rows - first)};
      }
    }
  }
  trd_pool_run(call->engine->pool, task, &job, count);
  return TRD_STATUS_OK;
}

INLINE void scatter(const uint8_t *values, int count, size_t size, uint8_t *lane) {
  for (int i = 0; i < count; i++) {
    memcpy(lane + i * size * TRD_PANEL_COLUMNS, values + i * size, size);
  }
}

void trd_write_kv(const trd_kernels *kernels, const trd_kv_layer *layer, const float *key,
                  const float *value, int position, uint8_t *head_in_page) {
  const int width = layer->head_width;
  const size_t row_bytes = kv_plane_bytes(layer) / TRD_PAGE_TOKENS;
  const size_t slot = position % TRD_PAGE_TOKENS;
  kernels->narrow(value, layer->format, width,
                  head_in_page + kv_plane_bytes(layer) + slot * row_bytes);

  const size_t lane = slot % TRD_PANEL_COLUMNS;
  uint8_t *panel = head_in_page + (slot - lane) * row_bytes;
  if (layer->format == TRD_FORMAT_F32) {
    scatter((const uint8_t *)key, width, 4, panel + lane * 4);
    return;
  }
  uint8_t halves[2 * TRD_MAX_HEAD_WIDTH];
  kernels->narrow(key, layer->format, width, halves);
  scatter(halves, width, 2, panel + lane * 2);
}

static void write_piece(const void *argument, int index, int thread) {
  const cache_job *job = argument;
  const piece *own = &job->pieces[index];
  const trd_kv_write *op = job->call->arguments;
  const trd_kv_layer *layer = op->layer;
  for (int i = own->first; i < own->first + own->count; i++) {
    const int position = own->segment->position + i;
    const size_t at =
        ((size_t)(own->segment_row + i) * layer->heads + own->head) * layer->head_width;
    uint8_t *page = pages_of(own->segment, layer)[position / TRD_PAGE_TOKENS];
    trd_write_kv(job->call->engine->kernels, layer, op->keys + at, op->values + at, position,
                 page + kv_head_offset(layer, own->head));
  }
}

trd_status trd_run_kv_write(const op_call *call) {
  const trd_kv_write *op = call->arguments;
  return run_pieces(call, op->layer, 1, TRD_PAGE_TOKENS, write_piece);
}

static void attend_piece(const void *argument, int index, int thread) {
  const cache_job *job = argument;
  const piece *own = &job->pieces[index];
  const trd_attend *op = job->call->arguments;
  const int group = op->heads / op->layer->heads;
  trd_attention attention = {op->layer, pages_of(own->segment, op->layer), .rows = own->count,
                             .head = own->head, .scale = op->scale};
  for (int r = 0; r < own->count; r++) {
    const int token = (own->first + r) / group;
    const int head = own->head * group + (own->first + r) % group;
    const size_t at =
        ((size_t)(own->segment_row + token) * op->heads + head) * op->layer->head_width;
    attention.queries[r] = op->queries + at;
    attention.out[r] = op->out + at;
    const trd_interval seen = seen_by(job->call, op->layer, own->segment_row + token);
    attention.lo[r] = seen.lo;
    attention.hi[r] = seen.hi;
  }
  trd_engine *engine = job->call->engine;
  engine->kernels->attend(&attention, engine->scratch[thread].kernel);
}

// Each segment's keys and values count once, however many of its rows read them.
static void count_attention(const op_call *call) {
  const trd_attend *op = call->arguments;
  const size_t position_bytes = 2 * kv_plane_bytes(op->layer) * op->layer->heads / TRD_PAGE_TOKENS;
  for (int i = 0; i < call->step->segment_count; i++) {
    const trd_segment *own = &call->step->segments[i];
    const int positions = own->position + own->length - first_visible(op->layer, own->position);
    count_work(call, positions * position_bytes, 0);
  }
  for (int row = 0; row < call->rows; row++) {
    const trd_interval seen = seen_by(call, op->layer, row);
    count_work(call, 0, (size_t)2 * (seen.hi - seen.lo) * op->heads * op->layer->head_width);
  }
}

trd_status trd_run_attend(const op_call *call) {
  const trd_attend *op = call->arguments;
  if (call->timing) count_attention(call);
  // Rows in one piece share their loads of keys and values, so split no finer than threads need.
  const int share = divide_up(call->rows * op->heads, call->engine->threads);
  const int rows = min_int(call->engine->kernels->attend_rows, share);
  return run_pieces(call, op->layer, op->heads / op->layer->heads, rows, attend_piece);
}
