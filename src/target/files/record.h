#pragma once

#include <string>
#include <vector>

#include "base/sealed_json.h"
#include "format/types.h"
#include "progress/attempt.h"

// What a commit of plain files stores.
namespace lakefeed::files {

// The format version of every object that the files target keeps for itself.
inline constexpr int kVersion = 1;
inline constexpr SealedJson kStored = {"body", kVersion};

// Some bytes in the stash of the attempt that stored them.
struct Extent {
  Attempt stash;
  int64_t offset = 0;
  int64_t bytes = 0;
};

// A file that is not visible yet, with all that any process needs to finish it: its uploaded parts, and then its unsent
// bytes.
struct FileEntry {
  std::string key;
  int64_t bytes = 0;
  int64_t rows = 0;
  bool is_closed = false;  // the file gets no more rows, and is to be published
  bool has_upload = false;
  std::string upload_id = {};
  int64_t part_bytes = 0;               // no part is larger
  std::vector<std::string> parts = {};  // the store's tags of the uploaded parts, in order
  std::vector<Extent> unsent = {};      // where the unsent bytes and the closing bytes are stashed
  uint64_t unsent_crc = 0;
  // The first attempt that gave the file rows. All the others, up to the batch `last_batch`, have the same tag.
  Attempt first = {};
  int64_t last_batch = 0;
};

// One commit in the journal. A record restates everything, so only the newest is read.
struct Record {
  int64_t number = -1;
  uint64_t run = 0;  // a random number that identifies the run which wrote the record
  Attempt marker;
  std::string format;
  std::vector<std::string> partition_by;
  bool stores_partition_columns = false;  // in the files too, and not only in the names of their folders
  Schema schema;                          // of the incoming rows, over all batches
  std::string state_path;                 // as SpellProgressPlace gives it; empty if progress is in the usual place
  std::string serial_pattern;             // the prefix, a slash and the suffix of the names that `next_serial` numbers
  int64_t next_serial = 0;
  std::vector<FileEntry> files;
};

std::string EncodeRecord(const Record& record);
// Throws DamagedFile, or kConfig for a version newer than ours.
Record DecodeRecord(std::string_view bytes);

std::string EncodeEntry(const FileEntry& file);
FileEntry DecodeEntry(std::string_view text);

}  // namespace lakefeed::files
