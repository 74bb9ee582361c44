#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// Hudi's log format, which holds the changes of a merge-on-read table and the archive of a version 6 timeline.
namespace lakefeed::hudi {

// One block of a log file. Its header and content point into the file's bytes.
struct LogBlock {
  enum Kind : uint8_t { kCommand = 0, kDelete = 1, kAvro = 3, kHFile = 4, kParquet = 5, kChangeCapture = 6 };
  enum Key : uint8_t { kInstant = 0, kTarget = 1, kSchema = 2, kCommandKind = 3, kCompacted = 4, kPartial = 7 };

  // The value of a header entry; empty if the block has none.
  std::string_view Header(Key key) const;
  // Visits each encoded record of an Avro block. Throws DamagedFile.
  void ForEachDatum(const std::function<void(std::string_view)>& visit) const;
  // The one Avro datum of a delete block. Throws DamagedFile, or kConfig for the encodings from before Hudi 0.14.
  std::string_view DeleteDatum() const;

  int32_t kind = 0;  // a Kind, or a value that lakefeed does not know
  std::map<int32_t, std::string_view> header;
  std::string_view content;
};

// The blocks of one log file.
struct LogContent {
  std::vector<LogBlock> blocks;  // they point into the file's bytes
  bool has_torn_block = false;   // an incomplete block, such as a failed write leaves, was skipped
};

// Splits a log file into blocks. `bytes` must outlive the result. Throws DamagedFile.
LogContent ParseLog(std::string_view bytes);

// The bytes of one Avro block that holds these encoded records.
std::string EncodeAvroBlock(std::string_view schema, const std::vector<std::string>& datums);

}  // namespace lakefeed::hudi
