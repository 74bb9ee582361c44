#pragma once

#include <optional>
#include <string>

#include "source/files/file_ledger.h"
#include "source/source.h"

// What the file source's splits, reports and findings hold.
namespace lakefeed {

struct FileSplit {
  size_t file = 0;  // among the batch's
  ObjectInfo object;
  bool settled = true;   // it will not grow, so what is unfinished at its end is damage
  bool patient = false;  // rather than leave an unfinished end for later, wait for the file to settle
  // Where this batch starts in the file.
  int64_t file_offset = 0;
  int64_t file_lines = 0;
  uint32_t parser_state = 0;
  // Text: the records that start in this range of the content. A range after the first skips to the
  // first line that starts in it. Parquet: these row groups.
  int64_t begin = 0;
  int64_t end = 0;
  uint32_t rows_past_end = 0;  // of the next row group, when loaded rows are read again
  bool is_one_of_several = false;
  std::string damage = {};  // if not empty, there is nothing to read and only this to report

  std::string Encode() const;
  static FileSplit Decode(const std::string& spec);
};

// The part of a file that a split consumed.
struct FileReach {
  int64_t begin = 0;
  int64_t end = 0;
  uint64_t fingerprint = 0;
  bool counts_row_groups = false;  // and the first of them comes with the whole file's fingerprint
  int64_t lines = 0;
  uint32_t parser_state = 0;
  bool at_end = false;
  bool waits = false;  // it stopped at an unfinished end
  bool damaged = false;

  std::string Encode() const;
  static FileReach Decode(const std::string& reach);
};

struct FileFinding {
  enum class Kind : uint8_t {
    kSchemaScan,  // a value needs a wider or another column
    kRescue,      // a value must be rescued, and there is no column for that
    kUnsplit,     // a record may span two ranges
    kDamaged,
    kArchived,   // a bad file, until it is restored
    kUnsettled,  // it cannot be judged while it may still be written
    kReplaced,
    kVanished,
    // Only from a part of a batch.
    kMisfits,  // as SourceBatch::RefuseMisfits
    kShape,    // of its records, in `cause`
  };

  Kind kind = Kind::kSchemaScan;
  size_t file = 0;
  std::string cause = {};

  std::string Encode() const;
  static FileFinding Decode(const std::string& finding);
};

}  // namespace lakefeed
