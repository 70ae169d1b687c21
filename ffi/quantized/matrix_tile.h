// The integer tile's sums, bit for bit, for many rows on the matrix unit. It takes a block's dot
// products, and the vectors join them as integer_tile.h says.
//
// A piece is one block of one band, times the staged panels. Each stage takes longer to finish than
// to issue, so one piece is multiplied while the one before is stored and the one before that is
// joined.
#ifndef TRD_MATRIX_TILE_H
#define TRD_MATRIX_TILE_H

#include "matrix_operands.h"

// Fewer rows do not repay the staging.
enum { LEAST_MATRIX_ROWS = 16, PIPELINE_DEPTH = 2, MOST_FACTORS = 10 };

typedef struct {
  const uint8_t *x;
  const vi *staged;
  float *sums;
  // Of the band. None while the pipeline fills or drains.
  int rows;
} piece;

typedef vi piece_products[MATRIX_SUMS][MATRIX_ROWS];

// The bytes that the next staging reads, to be fetched a few lines with each piece.
typedef struct {
  weights w;
  int lines;
  int lines_a_piece;
} upcoming;

INLINE vf whole_product(const unpacker *u, piece_products products, int panel, int row) {
  if (plane_count(u) == 1) return to_float(products[panel][row]);
  const size_t low = 2 * (size_t)panel;
  return to_float(products[low][row] + products[low + 1][row] * (1 << plane_shift(u)));
}

INLINE void join_row(const unpacker *u, piece p, const vi *factors, piece_products products,
                     int row) {
  const uint8_t *tail = p.x + tail_at(u, row);
  const vf dx = (vf)splat_word(tail);
  UNROLL for (int panel = 0; panel < matrix_panels(u); panel++) {
    vi mins = {0};
    UNROLL for (size_t pair = 0; pair < (size_t)min_pairs(u); pair++) {
      mins = dot_pairs(mins, *factors++, splat_word(tail + 4 + 4 * pair));
    }
    const vf d = (vf)*factors++;
    const vf dmin = u->dmin ? (vf)*factors++ : (vf){0};
    float *sum = sums_at(p.sums, row, panel);
    const vf added = fused(whole_product(u, products, panel, row), d * dx, load(sum));
    store(sum, add_mins(u, added, mins, dmin, dx, tail + 4));
  }
}

// Stores the registers' sums in `stored`, multiplies `next` into them, and joins `done`.
INLINE void advance(const unpacker *u, piece next, piece_products stored, piece done,
                    piece_products products) {
  const int turns = matrix_steps(u) * MATRIX_SUMS;
  vi factors[MATRIX_SUMS * MOST_FACTORS];
  UNROLL for (int i = 0; i < matrix_panels(u) * factor_count(u); i++) {
    factors[i] = done.staged[factors_at(u, 0) + i];
  }
  UNROLL for (int turn = 0; turn < turns; turn++) {
    const int step = turn / MATRIX_SUMS;
    const int sums = turn % MATRIX_SUMS;
    if (step == 0) store_sums(sums, stored[sums]);
    if (next.rows) {
      if (sums == 0) load_activations(step, next.x + codes_at(u, step, 0), step_depth(u));
      if (step == 0) zero_sums(sums);
      add_product(is_signed_plane(u, sums % plane_count(u)), sums, step,
                  next.staged + register_at(u, step, sums));
      const int lines = (int)band_block_bytes(u) / 64;
      UNROLL for (int line = turn * lines / turns; line < (turn + 1) * lines / turns; line++) {
        __builtin_prefetch(next.x + (block_weights(u) == 32 ? 2 : 1) * band_block_bytes(u) +
                           (size_t)line * 64);
      }
    }
    UNROLL for (int row = turn * MATRIX_ROWS / turns; row < (turn + 1) * MATRIX_ROWS / turns;
                row++) {
      if (row < done.rows) join_row(u, done, factors, products, row);
    }
  }
}

INLINE void prefetch_upcoming(const unpacker *u, upcoming ahead, int index) {
  const int end = min_int(ahead.lines, (index + 1) * ahead.lines_a_piece);
  for (int line = index * ahead.lines_a_piece; line < end; line++) {
    UNROLL for (int panel = 0; panel < matrix_panels(u); panel++) {
      __builtin_prefetch(block_of(ahead.w, panel).bytes + (size_t)line * 64, 0, 2);
    }
  }
}

// Multiplies every band, from the piece `first` on, by `blocks` staged blocks.
INLINE void run_pieces(const unpacker *u, piece first, int blocks, upcoming ahead) {
  piece_products products[PIPELINE_DEPTH];
  piece next = first;
  piece stored = {.staged = first.staged};
  piece done = stored;
  for (int index = 0, b = 0; next.rows || stored.rows || done.rows; index++) {
    prefetch_upcoming(u, ahead, index);
    advance(u, next, products[index % 2], done, products[(index + 1) % 2]);
    done = stored;
    stored = next;
    if (!next.rows) continue;
    next.x += band_block_bytes(u);
    next.staged += staged_vectors(u);
    if (++b < blocks) continue;
    b = 0;
    next.staged = first.staged;
    next.sums += (size_t)MATRIX_ROWS * TRD_STRIP_COLUMNS;
    next.rows = max_int(0, next.rows - MATRIX_ROWS);
  }
}

INLINE weights panels_at(const unpacker *u, const trd_product *p, int column, int first_block) {
  const size_t panel = column / TRD_PANEL_COLUMNS;
  return (weights){p->panels + panel * p->panel_bytes + first_block * panel_block_bytes(u),
                   p->panel_bytes, NULL, 0};
}

INLINE void multiply_matrices(const unpacker *u, const trd_product *p) {
  const int total = divide_up(p->depth, block_weights(u));
  const int chunk = matrix_chunk_blocks(u);
  const int width = matrix_panels(u) * TRD_PANEL_COLUMNS;
  const int lines = divide_up(chunk * (int)panel_block_bytes(u), 64);
  const int lines_a_piece = divide_up(lines, chunk * divide_up(p->rows, MATRIX_ROWS));
  vi *staged = p->scratch;
  claim_matrices(step_depth(u));
  for (int first = 0; first < total; first += chunk) {
    const int blocks = min_int(chunk, total - first);
    for (int column = 0; column < p->columns; column += width) {
      for (int b = 0; b < blocks; b++) {
        stage_matrix_block(u, panels_at(u, p, column, first + b), staged + b * staged_vectors(u));
      }
      const weights after = column + width < p->columns ? panels_at(u, p, column + width, first)
                                                        : panels_at(u, p, 0, first + chunk);
      const piece start = {p->codes + matrix_code_bytes(u, p->rows, first), staged,
                           p->sums + sums_index(p->rows, column), p->rows};
      run_pieces(u, start, blocks, (upcoming){after, lines, lines_a_piece});
    }
  }
  RELEASE_MATRICES();
}

#endif
