#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "storage/object_store.h"

namespace lakefeed {

// How far one file has been read.
struct FileEntry {
  enum class Status : uint8_t {
    kUnfinished,
    kLoaded,
    kSkipped,    // by `start`; what it held is known only if `offset` is not 0
    kAbandoned,  // damaged, replaced or gone, after `offset`
  };

  // Takes on the identity of a listed file.
  void Identify(const ObjectInfo& object);
  bool Identifies(const ObjectInfo& object) const;
  // Makes it identify no version, so that the file is verified and read on once it can be read again.
  void AwaitReturn() { version = 0; }
  bool awaits_return() const { return version == 0 && status == Status::kAbandoned; }

  int64_t size = 0;
  int64_t modified_ms = 0;
  uint64_t version = 0;  // a hash of the store's
  uint64_t birth = 0;
  Status status = Status::kUnfinished;
  uint32_t parser_state = 0;  // in Parquet, the rows of the next row group that another program has read
  int64_t offset = 0;         // bytes of text once inflated and in UTF-8, or row groups
  uint64_t fingerprint = 0;   // of those bytes
  int64_t lines = 0;
  int64_t rows = 0;
};

using FileUpdates = std::vector<std::pair<std::string, FileEntry>>;

// The files that a source has read. It is stored as a few immutable segments, each at least twice the
// size of the next, and a short tail inside the cursor; so a commit rewrites little, however many there are.
class FileLedger {
 public:
  struct Segment {
    std::string name;
    size_t end = 0;  // in the order of entries
  };
  // The stored form, as it would be after some updates.
  struct Staged {
    std::vector<Segment> segments;
    std::optional<std::string> new_segment;  // the bytes of the last one
    std::string tail;
  };

  // Segments come oldest first, and then the tail. Both throw DamagedFile.
  void LoadSegment(std::string name, std::string bytes);
  void LoadTail(std::string bytes);

  // Valid until the next change. Lookups are thread-safe.
  const FileEntry* Find(std::string_view key) const;
  void Visit(const std::function<void(std::string_view key, const FileEntry&)>& visit) const;

  // How many files have each status, as it would be after some updates.
  std::map<std::string, int64_t> CountFiles(const FileUpdates& updates) const;

  // Stored with the next commit.
  void Put(std::string_view key, const FileEntry& entry);
  Staged Stage(const FileUpdates& updates, const std::string& segment_name) const;
  // Follows the commit of a Stage, once its updates have been Put.
  void Adopt(const Staged& staged);

 private:
  struct Record {
    size_t key_offset;
    uint32_t key_size;
    bool superseded;
    FileEntry entry;
  };
  struct Slot {
    uint32_t hash = 0;
    uint32_t number = 0;  // of a record, from 1; 0 in a free slot
  };

  std::string_view KeyOf(const Record& record) const { return keys_.view().substr(record.key_offset, record.key_size); }
  size_t SlotOf(std::string_view key, uint32_t hash) const;
  size_t tail_begin() const { return segments_.empty() ? 0 : segments_.back().end; }
  std::string Encode(size_t begin, const FileUpdates& updates) const;

  // In the order stored. A file's newest record is the one that counts.
  std::deque<Record> records_;
  Buffer keys_;
  std::vector<Slot> slots_ = std::vector<Slot>(64);
  std::vector<Segment> segments_;
  std::array<int64_t, 4> counts_ = {};  // by status
};

}  // namespace lakefeed
