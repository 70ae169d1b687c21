// The integer tile for formats with blocks of 256. A file of its own, to compile in parallel.
#include "integer_tile.h"
#include "library.h"

SUPER_BLOCK_FORMATS(INTEGER_FORMAT)
