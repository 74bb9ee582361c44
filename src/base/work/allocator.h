#pragma once

#include <cstdint>

namespace lakefeed {

// Fixes the thresholds at which malloc gives freed memory back to the system. Call before the first thread starts.
void TuneAllocator();

// Sets whether each thread's heap keeps some megabytes of free pages at its end, as it does after TuneAllocator.
// Keeping them saves page faults, but TrimHeapAbove cannot release them.
void KeepSparePages(bool keeps);

// Gives the heap's free pages back to the system if more than `resident_bytes` of the process are resident, or if that
// amount is unknown. Using those pages again costs page faults.
void TrimHeapAbove(int64_t resident_bytes);

}  // namespace lakefeed
