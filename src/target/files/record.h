#pragma once

#include <string>
#include <vector>

#include "base/sealed_json.h"
#include "format/types.h"
#include "progress/attempt.h"

// What a commit of plain files stores.
namespace lakefeed::files {

// Of every object that the files target keeps for itself.
inline constexpr int kVersion = 1;
inline constexpr SealedJson kStored = {"body", kVersion};

// Some bytes in the stash of the attempt that stored them.
struct Extent {
  Attempt stash;
  int64_t offset = 0;
  int64_t bytes = 0;
};

// A file that is not visible yet, with all that any process needs to finish it: its parts and then its rest.
struct FileEntry {
  std::string key;
  int64_t bytes = 0;
  int64_t rows = 0;
  bool is_closed = false;  // it gets no more rows, and is to be published
  bool has_upload = false;
  std::string upload_id = {};
  int64_t part_bytes = 0;  // no part is larger
  std::vector<std::string> parts = {};
  std::vector<Extent> unsent = {};  // the unsent bytes and the closing bytes
  uint64_t unsent_crc = 0;
  Attempt first = {};  // the attempts that gave it rows, which all have one tag
  int64_t last_batch = 0;
};

// One commit. It restates everything, so only the newest is read.
struct Record {
  int64_t number = -1;
  uint64_t run = 0;  // drawn by the process that wrote it
  Attempt marker;
  std::string format;
  std::vector<std::string> partition_by;
  bool stores_partition_columns = false;  // in the files too, and not only in the names of their folders
  Schema schema;                          // of the incoming rows, over all batches
  std::string state_path;                 // empty if it is the usual one
  std::string serial_pattern;
  int64_t next_serial = 0;
  std::vector<FileEntry> files;
};

std::string EncodeRecord(const Record& record);
// Throws DamagedFile, or kConfig for a version newer than ours.
Record DecodeRecord(std::string_view bytes);

std::string EncodeEntry(const FileEntry& file);
FileEntry DecodeEntry(std::string_view text);

}  // namespace lakefeed::files
