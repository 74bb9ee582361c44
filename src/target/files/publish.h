#pragma once

#include <exception>

#include "storage/runtime.h"
#include "target/files/journal.h"

namespace lakefeed::files {

// A committed file that can no longer be made.
struct LostFile {
  FileEntry file;
  std::string cause;
};

struct Publication {
  std::vector<std::string> owed;  // the keys of all that may not be visible
  std::vector<LostFile> lost;
  std::exception_ptr failure;  // that kept it from others
};

// Makes closed files visible, each with exactly its committed bytes. Any number of processes may do so at once, also
// while the run that had a file open still sends parts.
Publication Publish(const std::vector<FileEntry>& files, ObjectStore& data, ObjectStore& journal,
                    const Runtime& runtime);

// After that: removes what is left of these files from a run that died while it published them.
void AbortUploadsOf(const std::vector<FileEntry>& files, ObjectStore& data);

// Says what is lost, and what input its rows came from. A long list goes into an object, which the text names.
std::string DescribeLosses(const std::vector<LostFile>& lost, const ObjectStore& data, Journal& journal);

}  // namespace lakefeed::files
