#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "format/avro/avro_schema.h"
#include "format/types.h"

// Avro's binary encoding, driven by a schema. Wherever a function takes a type, a union may stand for it.
namespace lakefeed {

// Reads Avro values from the front of some bytes, which must outlive it. Every method that reads throws DamagedFile if
// they are malformed.
class AvroDecoder {
 public:
  using Visitor = std::function<void(const AvroType&)>;

  explicit AvroDecoder(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }
  // The bytes that are not read yet.
  std::string_view rest() const { return rest_; }
  int64_t Long();
  std::string_view Bytes() { return Take(Long()); }
  // Reads the next `count` bytes as they are.
  std::string_view Take(size_t count);

  // Reads a value that is neither a record, an array nor a map. A timestamp in milliseconds comes in microseconds.
  Scalar Read(const AvroType& type);
  void Skip(const AvroType& type);
  // Calls `visit` with the type of each field of a record; it must read or skip that field. Returns false if the record
  // is null.
  bool ForEachField(const AvroType& record, const Visitor& visit);
  // Calls `visit` for each item of an array; it must read or skip that item. Returns false if the array is null.
  bool ForEachItem(const AvroType& array, const Visitor& visit);
  // Reads the blocks of an array or a map, and calls `read_one` to read each item or entry.
  void ForEachInBlocks(const std::function<void()>& read_one);
  // Reads which branch a union's value takes, and returns it. Any other type is returned as it is.
  const AvroType& Branch(const AvroType& type);

 private:
  std::string_view rest_;
  int64_t empty_items_ = 0;
};

// Appends Avro values to a string of bytes.
class AvroEncoder {
 public:
  std::string& bytes() { return bytes_; }

  void Long(int64_t value);
  void Bytes(std::string_view value);

  // Writes a value that is neither a record, an array nor a map. A decimal is given as its unscaled integer. Throws
  // kData if a value does not fit a fixed type.
  void Write(const AvroType& type, const Scalar& value);
  // Writes an array by calling `write_item` `count` times. An optional array with no items is written as null.
  void WriteArray(const AvroType& array, size_t count, const std::function<void(const AvroType&)>& write_item);
  // Writes a union's choice of null, or of its first other branch, and returns that branch. Any other type is returned
  // as it is.
  const AvroType& Branch(const AvroType& type, bool is_null);

 private:
  std::string bytes_;
};

}  // namespace lakefeed
