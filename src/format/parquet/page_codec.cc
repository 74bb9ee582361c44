#include "format/parquet/page_codec.h"

#include <arrow/util/compression.h>
#include <zstd.h>

#include "base/text.h"
#include "base/units.h"
#include "format/arrow_util.h"

namespace lakefeed {

std::optional<PageCodec> PageCodec::Parse(std::string_view text) {
  const std::string name = FoldCase(text);
  if (name == "none" || name == "uncompressed") return PageCodec{Kind::kNone};
  if (name == "snappy") return PageCodec{Kind::kSnappy};
  if (name == "gzip") return PageCodec{Kind::kGzip, 6};
  if (name == "lz4") return PageCodec{Kind::kLz4};
  if (name == "zstd") return PageCodec{};
  if (!name.starts_with("zstd(") || !name.ends_with(')')) return std::nullopt;
  const auto level = ParseInteger(std::string_view(name).substr(5, name.size() - 6));
  if (!level || *level < 1 || *level > 19) return std::nullopt;
  return PageCodec{Kind::kZstd, static_cast<int>(*level)};
}

std::string_view PageCodec::Compress(std::string_view page) const {
  if (kind == Kind::kNone) return page;
  thread_local Buffer compressed;
  if (kind == Kind::kZstd) {
    // Arrow's codec makes a new context for every page.
    thread_local const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> kContext(ZSTD_createCCtx(), ZSTD_freeCCtx);
    const size_t room = ZSTD_compressBound(page.size());
    const size_t size = ZSTD_compressCCtx(kContext.get(), compressed.Room(room), room, page.data(), page.size(), level);
    Require(ZSTD_isError(size) == 0, "zstd compresses into a buffer of its own bound");
    return {compressed.data(), size};
  }
  const auto codec = Check(kind == Kind::kSnappy
                               ? arrow::util::Codec::Create(arrow::Compression::SNAPPY)
                               : arrow::util::Codec::Create(
                                     kind == Kind::kGzip ? arrow::Compression::GZIP : arrow::Compression::LZ4, level));
  const auto* const bytes = reinterpret_cast<const uint8_t*>(page.data());
  const int64_t room = codec->MaxCompressedLen(std::ssize(page), bytes);
  const int64_t size =
      Check(codec->Compress(std::ssize(page), bytes, room, reinterpret_cast<uint8_t*>(compressed.Room(room))));
  return {compressed.data(), static_cast<size_t>(size)};
}

}  // namespace lakefeed
