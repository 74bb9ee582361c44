#include "base/allocator.h"

#include <malloc.h>
#include <unistd.h>

#include <fstream>

#include "base/units.h"

namespace lakefeed {

// Left to adapt these, glibc keeps large freed buffers in the arena of each thread that has held one.
void TuneAllocator() {
  mallopt(M_MMAP_THRESHOLD, 2 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 8 * kMiB);
}

void TrimHeapAbove(int64_t resident_bytes) {
  int64_t all_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream status("/proc/self/statm");
  if (!(status >> all_pages >> resident_pages) || resident_pages * getpagesize() > resident_bytes) malloc_trim(0);
}

}  // namespace lakefeed
