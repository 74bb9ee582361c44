#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "format/avro/avro_values.h"

// Avro's object container files, held whole in memory.
namespace lakefeed {

using AvroHeader = std::map<std::string, std::string>;

// Throws DamagedFile.
class AvroReader {
 public:
  // `bytes` must outlive it.
  explicit AvroReader(std::string_view bytes);

  const AvroHeader& header() const { return header_; }
  const AvroType& schema() const { return schema_; }
  // `read` must consume exactly one record.
  void ForEachRecord(const std::function<void(AvroDecoder&)>& read) const;

 private:
  std::string Decompress(std::string_view block) const;

  AvroHeader header_;
  AvroType schema_;
  std::string_view sync_;
  AvroDecoder blocks_;
};

// Compresses with deflate, which every reader has, unless the header sets avro.codec to "null".
class AvroWriter {
 public:
  // The schema's text is stored as given, so that no attribute is lost.
  AvroWriter(std::string schema, AvroHeader header);

  // Encode one record into the result before the next call.
  AvroEncoder& NextRecord();
  std::string Finish();

 private:
  void EndBlock();

  AvroEncoder file_;
  bool compresses_;
  std::string sync_;
  AvroEncoder block_;
  int64_t records_in_block_ = 0;
};

}  // namespace lakefeed
