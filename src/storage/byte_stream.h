#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace lakefeed {

class ObjectReader;

// A stream of bytes that is read from start to end. One thread at a time.
class ByteStream {
 public:
  virtual ~ByteStream() = default;
  // Reads some bytes into `out`, which must not be empty, and returns their count. It is 0 only at the end.
  virtual size_t Read(std::span<char> out) = 0;
};

// The bytes of an object from offset `begin` up to, but not including, `end`.
struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;
  // Bytes before this offset are fetched ahead of the reader, by several requests at once.
  int64_t ahead_until = 0;
};

// Streams a range of an object. The stream's Read throws what ObjectReader::ReadAt throws.
std::unique_ptr<ByteStream> ReadRange(std::shared_ptr<ObjectReader> object, ByteRange range);

// A stream that gives `prefix`, and then the bytes of `rest` unless that is null.
std::unique_ptr<ByteStream> Prepend(std::string prefix, std::unique_ptr<ByteStream> rest);

}  // namespace lakefeed
