#pragma once

#include "storage/runtime.h"
#include "target/files/journal.h"

namespace lakefeed::files {

// A committed file that can no longer be made.
struct LostFile {
  FileEntry file;
  std::string cause;
};

// Makes a record's closed files visible, each with exactly its committed bytes. Any number of processes may do so at
// once, also while the run that had a file open still sends parts.
std::vector<LostFile> Publish(const Record& record, ObjectStore& data, ObjectStore& journal, const Runtime& runtime);

// After that: removes what is left of these files from a run that died while it published them.
void AbortUploadsOf(const Record& record, ObjectStore& data);

// Says what is lost, and what input its rows came from. A long list goes into an object, which the text names.
std::string DescribeLosses(const std::vector<LostFile>& lost, const ObjectStore& data, Journal& journal);

}  // namespace lakefeed::files
