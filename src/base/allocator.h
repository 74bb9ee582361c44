#pragma once

#include <cstdint>

namespace lakefeed {

// Call before the first thread starts.
void TuneAllocator();

// If more than this much of the process is resident, gives the system the pages that are free inside the heap.
// Taking them again costs page faults.
void TrimHeapAbove(int64_t resident_bytes);

}  // namespace lakefeed
