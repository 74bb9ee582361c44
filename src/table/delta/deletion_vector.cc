#include "table/delta/deletion_vector.h"

#include <algorithm>
#include <bit>

#include "base/buffer.h"
#include "base/json.h"
#include "base/text.h"

namespace lakefeed::delta {
namespace {

constexpr size_t kUuidCharacters = 20;
constexpr int64_t kFrameBytes = 8;
constexpr std::string_view kDigits =
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";

std::string EncodeZ85(std::string_view bytes) {
  std::string text;
  for (; !bytes.empty(); bytes.remove_prefix(4)) {
    const uint32_t word = std::byteswap(Load<uint32_t>(bytes.data()));
    for (uint32_t unit = 85 * 85 * 85 * 85; unit > 0; unit /= 85) text += kDigits[word / unit % 85];
  }
  return text;
}

std::string DecodeZ85(std::string_view text) {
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

std::string VectorFileName(std::string_view uuid) {
  return fmt::format("{}{}.bin", kVectorFilePrefix, FormatUuid(uuid));
}

std::string PathFromUuid(std::string_view text, const Location& root) {
  if (text.size() < kUuidCharacters) throw DamagedFile("its deletion vector's name is cut short");
  const std::string_view folder = text.substr(0, text.size() - kUuidCharacters);
  return root.Child(folder).Child(VectorFileName(DecodeZ85(text.substr(folder.size())))).ToString();
}

}  // namespace

std::string VectorPath(const Json& descriptor, const Location& root) {
  const std::string storage = descriptor.at("storageType");
  const std::string text = descriptor.at("pathOrInlineDv");
  if (storage == "i") return "";
  if (storage != "u" && storage != "p") {
    throw Error(ErrorKind::kConfig, "lakefeed cannot read deletion vectors of the storage type '{}'", Excerpt(storage));
  }
  return storage == "p" ? PercentDecode(text) : PathFromUuid(text, root);
}

RowSet ReadDeletionVector(const Json& descriptor, const Location& root, FileAccess& access) {
  const int64_t size = descriptor.at("sizeInBytes");
  const int64_t count = descriptor.at("cardinality");
  const std::string path = VectorPath(descriptor, root);
  if (path.empty())
    return RowSet::FromVector(DecodeZ85(descriptor.at("pathOrInlineDv").get<std::string>()).substr(0, size), count);
  // The file's first byte is its version.
  const auto offset = MemberOr<int64_t>(descriptor, "offset", 1);
  RowSet rows;
  access.Decoding(path, [&] { rows = RowSet::FromFramedVector(access.Read(path, offset, size + kFrameBytes), count); });
  return rows;
}

Json VectorFile::Add(const RowSet& rows) {
  const int64_t offset = std::ssize(bytes_);
  bytes_ += rows.ToFramedVector();
  return {{"storageType", "u"},
          {"pathOrInlineDv", EncodeZ85(uuid_)},
          {"offset", offset},
          {"sizeInBytes", std::ssize(bytes_) - offset - kFrameBytes},
          {"cardinality", rows.count()}};
}

void VectorFile::Store(ObjectStore& table) const {
  if (bytes_.size() > 1) table.Put(VectorFileName(uuid_), bytes_);
}

}  // namespace lakefeed::delta
