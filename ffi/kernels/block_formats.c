// The integer tile for formats with blocks of 32. A file of its own, to compile in parallel.
#include "integer_tile.h"
#include "library.h"

BLOCK_FORMATS(INTEGER_FORMAT)
