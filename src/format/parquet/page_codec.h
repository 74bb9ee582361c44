#pragma once

#include <optional>
#include <string_view>

#include "base/buffer.h"

namespace lakefeed {

// How the pages of a Parquet file are compressed.
struct PageCodec {
  enum class Kind : uint8_t { kNone, kSnappy, kGzip, kZstd, kLz4 };

  // Parses "zstd", "zstd(3)", "snappy", "gzip", "lz4" or "none". Returns nothing for an unknown codec or level.
  static std::optional<PageCodec> Parse(std::string_view text);

  // Compresses a page. The result is valid until this thread's next call, and only for as long as `page`.
  std::string_view Compress(std::string_view page) const;

  Kind kind = Kind::kZstd;
  int level = 1;
};

}  // namespace lakefeed
