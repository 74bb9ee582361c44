#pragma once

#include <optional>
#include <string_view>

#include "base/buffer.h"

namespace lakefeed {

struct PageCodec {
  enum class Kind : uint8_t { kNone, kSnappy, kGzip, kZstd, kLz4 };

  // "zstd", "zstd(3)", "snappy", "gzip", "lz4" or "none".
  static std::optional<PageCodec> Parse(std::string_view text);

  // The result lasts until this thread's next call, and for as long as `page`.
  std::string_view Compress(std::string_view page) const;

  Kind kind = Kind::kZstd;
  int level = 1;
};

}  // namespace lakefeed
