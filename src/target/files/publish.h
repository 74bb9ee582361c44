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

// The outcome of Publish.
struct Publication {
  std::vector<std::string> owed;  // the keys of all files that may not be visible, the lost ones too
  std::vector<LostFile> lost;
  std::exception_ptr failure;  // the error, if any, that kept files which are not lost from being published
};

// Makes closed files visible, each with exactly its committed bytes. Any number of processes may do so at once, also
// while the run that had a file open still sends parts. Failures are returned, not thrown.
Publication Publish(const std::vector<FileEntry>& files, ObjectStore& data, ObjectStore& journal,
                    const Runtime& runtime);

// Aborts any upload for these files that a run left when it died while publishing them. Call it after Publish.
void AbortUploadsOf(const std::vector<FileEntry>& files, ObjectStore& data);

// A message that says what is lost, and what input its rows came from. Also stores the full list in the journal, in an
// object that the message names. `lost` must not be empty.
std::string DescribeLosses(const std::vector<LostFile>& lost, const ObjectStore& data, Journal& journal);

}  // namespace lakefeed::files
