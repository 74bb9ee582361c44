#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace lakefeed {

class ObjectReader;

// Bytes in order. One thread at a time.
class ByteStream {
 public:
  virtual ~ByteStream() = default;
  // Reads at least one byte into `out`, which must not be empty, or none at the end.
  virtual size_t Read(std::span<char> out) = 0;
};

struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;
  // Bytes before this offset are fetched ahead of the reader, by several requests at once.
  int64_t ahead_until = 0;
};

std::unique_ptr<ByteStream> ReadRange(std::shared_ptr<ObjectReader> object, ByteRange range);

// `prefix`, and then `rest` if there is one.
std::unique_ptr<ByteStream> Prepend(std::string prefix, std::unique_ptr<ByteStream> rest);

}  // namespace lakefeed
