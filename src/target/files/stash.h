#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "storage/object_store.h"
#include "target/files/record.h"

// A stash is one object with the bytes that an attempt could not send to their files yet.
namespace lakefeed::files {

// Writes one attempt's stash. Writes nothing until bytes come.
class StashWriter {
 public:
  StashWriter(ObjectStore& journal, Attempt attempt) : journal_(journal), attempt_(attempt) {}

  // Appends bytes to the stash, and returns where they are. Thread-safe.
  Extent Add(std::string_view bytes);
  // Makes the stash durable, and returns its size.
  int64_t Finish();

 private:
  ObjectStore& journal_;
  Attempt attempt_;
  std::mutex mutex_;
  std::unique_ptr<Upload> upload_;
  int64_t size_ = 0;
};

// Reads files' unsent bytes back from stashes. Thread-safe.
class StashReader {
 public:
  explicit StashReader(ObjectStore& journal) : journal_(journal) {}

  // A file's unsent and closing bytes. Throws DamagedFile if a stash is gone, or does not hold what the entry says.
  std::string UnsentBytesOf(const FileEntry& file);

 private:
  std::optional<ObjectInfo> Find(Attempt attempt);

  ObjectStore& journal_;
  std::mutex mutex_;
  std::map<int64_t, std::optional<ObjectInfo>> found_;
};

}  // namespace lakefeed::files
