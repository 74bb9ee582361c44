#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// Hudi's log format, which holds the changes of a merge-on-read table and the archive of a version 6 timeline.
namespace lakefeed::hudi {

struct LogBlock {
  enum Kind : uint8_t { kCommand = 0, kDelete = 1, kAvro = 3, kHFile = 4, kParquet = 5, kChangeCapture = 6 };
  enum Key : uint8_t { kInstant = 0, kTarget = 1, kSchema = 2, kCommandKind = 3, kCompacted = 4, kPartial = 7 };

  // Empty if the header lacks it.
  std::string_view Header(Key key) const;
  // Of an Avro block. Throws DamagedFile.
  void ForEachDatum(const std::function<void(std::string_view)>& visit) const;
  // The one Avro datum of a delete block. Throws DamagedFile, or kConfig for the forms before Hudi 0.14.
  std::string_view DeleteDatum() const;

  int32_t kind = 0;
  std::map<int32_t, std::string_view> header;
  std::string_view content;
};

struct LogContent {
  std::vector<LogBlock> blocks;  // which point into the file's bytes
  bool has_torn_block = false;   // as a failed write leaves; it is skipped
};

// Throws DamagedFile.
LogContent ParseLog(std::string_view bytes);

std::string EncodeAvroBlock(std::string_view schema, const std::vector<std::string>& datums);

}  // namespace lakefeed::hudi
