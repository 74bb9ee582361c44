#include "table/delta/deletion_vector.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"

namespace lakefeed::delta {
namespace {

constexpr size_t kUuidCharacters = 20;
constexpr int64_t kFrameBytes = 8;

std::string DecodeZ85(std::string_view text) {
  constexpr std::string_view kDigits =
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
  if (text.size() % 5 != 0 || text.find_first_not_of(kDigits) != std::string_view::npos)
    throw DamagedFile("its deletion vector is not spelt in Z85");
  std::string bytes;
  for (; !text.empty(); text.remove_prefix(5)) {
    // Rust's writers put a '#' before a short last group for each byte that it lacks. No whole group starts so.
    const size_t lacking = text.size() == 5 ? std::min<size_t>(text.find_first_not_of('#'), 3) : 0;
    uint64_t word = 0;
    for (const char digit : text.substr(lacking, 5 - lacking)) word = word * kDigits.size() + kDigits.find(digit);
    if (word >> 8 * (4 - lacking) != 0) throw DamagedFile("its deletion vector is not spelt in Z85");
    for (size_t left = 4 - lacking; left > 0; --left) bytes += static_cast<char>(word >> 8 * (left - 1));
  }
  return bytes;
}

std::string PathFromUuid(std::string_view text, const Location& root) {
  if (text.size() < kUuidCharacters) throw DamagedFile("its deletion vector's name is cut short");
  const std::string_view folder = text.substr(0, text.size() - kUuidCharacters);
  const std::string uuid = FormatUuid(DecodeZ85(text.substr(folder.size())));
  return root.Child(folder).Child(fmt::format("deletion_vector_{}.bin", uuid)).ToString();
}

}  // namespace

RowSet ReadDeletionVector(const Json& descriptor, const Location& root, FileAccess& access) {
  const std::string storage = descriptor.at("storageType");
  const std::string text = descriptor.at("pathOrInlineDv");
  const int64_t size = descriptor.at("sizeInBytes");
  const int64_t count = descriptor.at("cardinality");
  if (storage == "i") return RowSet::FromVector(DecodeZ85(text).substr(0, size), count);
  if (storage != "u" && storage != "p") {
    throw Error(ErrorKind::kConfig, "lakefeed cannot read deletion vectors of the storage type '{}'", Excerpt(storage));
  }
  const std::string path = storage == "p" ? PercentDecode(text) : PathFromUuid(text, root);
  // The file's first byte is its version.
  const auto offset = MemberOr<int64_t>(descriptor, "offset", 1);
  RowSet rows;
  access.Decoding(path, [&] { rows = RowSet::FromFramedVector(access.Read(path, offset, size + kFrameBytes), count); });
  return rows;
}

}  // namespace lakefeed::delta
