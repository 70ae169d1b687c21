// Our own sine and cosine, since the platforms' differ in their last bits.
#ifndef TRD_TRIGONOMETRY_H
#define TRD_TRIGONOMETRY_H

typedef struct {
  double cosine;
  double sine;
} rotation;

// Within 1e-14 for angles below 2^26. Larger ones, and NaN, give meaningless values but no fault.
static inline rotation rotation_by(double angle) {
  const double rounder = 0x1.8p52;
  const double turns = (angle * 0x1.45f306dc9c883p-1 + rounder) - rounder;
  // A quarter turn in two parts. The first is short enough for its product to be exact.
  const double x = (angle - turns * 0x1.921fb5p0) - turns * 0x1.110b4611a6263p-26;
  double sine = 1;
  double cosine = 1;
  for (int n = 16; n > 0; n -= 2) {
    sine = 1 - sine * (x * x / (n * (n + 1)));
    cosine = 1 - cosine * (x * x / (n * (n - 1)));
  }
  sine *= x;
  const double quadrant = turns - 4 * ((turns * 0.25 - 0.375 + rounder) - rounder);
  if (quadrant == 1) return (rotation){-sine, cosine};
  if (quadrant == 2) return (rotation){-cosine, -sine};
  if (quadrant == 3) return (rotation){sine, -cosine};
  return (rotation){cosine, sine};
}

#endif
