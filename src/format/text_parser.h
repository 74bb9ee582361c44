#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "format/infer/shape.h"
#include "format/row_builder.h"

namespace lakefeed {

enum class Framing : uint8_t { kAuto, kNewline, kDocument };

// What is left unset is detected for each file.
struct CsvOptions {
  std::optional<char> delimiter;
  std::optional<char> quote;   // 0 for none
  std::optional<char> escape;  // what precedes a quote inside quotes
  std::optional<bool> header;
  std::optional<int64_t> skip_rows;
  std::optional<char> decimal;
  DateOrder date_order = DateOrder::kUnknown;
  std::vector<std::string> null_values = {""};
  std::vector<std::string> column_names;  // for files with no header
};

// Of a JSON key or a CSV header's cell.
inline constexpr size_t kNameBytesMax = 65'536;

struct TextOptions {
  Framing framing = Framing::kAuto;
  std::vector<std::string> records;  // the keys that lead to the array of records in each JSON document
  CsvOptions csv;
  std::string encoding;
  int64_t record_bytes_max = 64 * kMiB;
  int depth_max = 128;
  size_t columns_max = 10'000;
};

// Where a parser's records go: into rows, or else into a shape.
struct RecordSink {
  RowBuilder* rows = nullptr;
  Shape* shape = nullptr;
  // `raw` lies inside the text being parsed.
  std::function<void(std::string_view raw, const Refusal&)> refuse;
};

struct TextChunk {
  // Starts where the last call stopped. Buffer::kSlack bytes after it must be readable.
  std::string_view text;
  // Records that start at or past this offset are left alone.
  size_t limit;
  // Nothing follows, so a record that is not finished never will be. The byte after `text` is a line break.
  bool is_last;
};

// Finds and decodes the records of one text file. One thread at a time.
class TextParser {
 public:
  virtual ~TextParser() = default;

  // Hands over the whole records at the start of the chunk, and returns the bytes that it consumed.
  // Throws DamagedFile if it cannot tell where later records start.
  virtual size_t Parse(const TextChunk& chunk, const RecordSink& sink) = 0;

  enum class Lines : uint8_t {
    kAreRecords,   // reading may start at any line
    kSeemRecords,  // so far; a later record may yet hold a line break
    kAreNotRecords,
  };
  virtual Lines lines() const = 0;
  // The bytes before the first record, such as a header. Reading starts after them.
  virtual size_t preamble_bytes() const { return 0; }

  // The file is unfinished if it ends here, even between two records.
  virtual bool is_inside_document() const { return false; }

  // All that a new parser needs, beside the file's head, to go on where this one stopped. Stored in progress.
  virtual uint32_t SaveState() const { return 0; }
  virtual void RestoreState(uint32_t /*state*/) {}
};

// The text up to the end of the last whole line that starts before the limit.
std::string_view WholeLines(const TextChunk& chunk);
Refusal TooLong(const TextOptions& options);

// Each parser decides how a file is laid out from its `head`; `is_whole` says that there is no more.
// `options` must outlive it.
std::unique_ptr<TextParser> MakeJsonParser(std::string_view head, const TextOptions& options);
std::unique_ptr<TextParser> MakeCsvParser(std::string_view head, bool is_whole, const TextOptions& options);
// One row a line, in the column `line`.
std::unique_ptr<TextParser> MakeLineParser(const TextOptions& options);

}  // namespace lakefeed
