#include "base/work/allocator.h"

#include <malloc.h>

#include "base/units.h"
#include "base/work/resources.h"

namespace lakefeed {

// If glibc is left to adapt its thresholds, it keeps large freed buffers in the arena of each thread that has held one.
void TuneAllocator() {
  mallopt(M_MMAP_THRESHOLD, 2 * kMiB);
  KeepSparePages(true);
}

void KeepSparePages(bool keeps) { mallopt(M_TRIM_THRESHOLD, keeps ? 8 * kMiB : 128 * kKiB); }

void TrimHeapAbove(int64_t resident_bytes) {
  if (const int64_t now = ResidentBytes(); now == 0 || now > resident_bytes) malloc_trim(0);
}

}  // namespace lakefeed
