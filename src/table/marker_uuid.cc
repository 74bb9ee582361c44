#include "table/marker_uuid.h"

#include <bit>

#include "base/buffer.h"
#include "base/checksum.h"
#include "base/text.h"

namespace lakefeed {
namespace {

constexpr size_t kUuidCharacters = 36;

// The top bit is set so that the tag cannot be taken for the number of a Hudi bucket.
std::string WriterTag(const std::string& writer) { return fmt::format("{:08x}", Crc32(writer) | 0x8000'0000); }

}  // namespace

std::string MarkerUuid(const MarkerChange& marker, int serial) {
  return HexDecode(fmt::format("{}{:016x}{:08x}", WriterTag(marker.writer), marker.next, serial)).value_or("");
}

std::optional<int64_t> MarkerInUuid(const std::string& writer, std::string_view text) {
  const auto bytes = text.starts_with(WriterTag(writer)) ? ParseUuid(text.substr(0, kUuidCharacters)) : std::nullopt;
  if (!bytes) return std::nullopt;
  return std::byteswap(Load<int64_t>(bytes->data() + 4));
}

}  // namespace lakefeed
