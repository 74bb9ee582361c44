#include "table/hudi/log_file.h"

#include <bit>

#include "base/buffer.h"
#include "base/error.h"

namespace lakefeed::hudi {
namespace {

constexpr std::string_view kMagic = "#HUDI#";
constexpr int32_t kFormatVersion = 1;
constexpr int32_t kContentVersion = 3;

std::string_view Take(std::string_view& rest, int64_t count) {
  if (count < 0 || count > std::ssize(rest)) throw DamagedFile("a log block is cut short");
  return std::exchange(rest, rest.substr(count)).substr(0, count);
}

template <typename T>
T Take(std::string_view& rest) {
  return std::byteswap(Load<T>(Take(rest, sizeof(T)).begin()));
}

template <typename T>
void Append(std::string& out, size_t value) {
  const T big_endian = std::byteswap(static_cast<T>(value));
  out.append(reinterpret_cast<const char*>(&big_endian), sizeof(T));
}

// What lies between the two lengths of the block that `rest` starts with; empty unless they agree.
std::string_view BodyOf(std::string_view rest) {
  if (rest.size() < kMagic.size() + 8 || Take(rest, kMagic.size()) != kMagic) return {};
  const auto length = Take<int64_t>(rest);
  if (length < 8 || length > std::ssize(rest)) return {};
  const std::string_view body = Take(rest, length - 8);
  return Take<int64_t>(rest) == length + std::ssize(kMagic) ? body : std::string_view();
}

LogBlock ParseBlock(std::string_view body) {
  if (const auto version = Take<int32_t>(body); version != kFormatVersion)
    throw DamagedFile("a log block has the format version {}, and lakefeed knows only {}", version, kFormatVersion);
  LogBlock block{.kind = Take<int32_t>(body)};
  for (auto count = Take<int32_t>(body); count > 0; --count) {
    std::string_view& value = block.header[Take<int32_t>(body)];
    value = Take(body, Take<int32_t>(body));
  }
  block.content = Take(body, Take<int64_t>(body));
  return block;
}

}  // namespace

std::string_view LogBlock::Header(Key key) const {
  const auto found = header.find(key);
  return found == header.end() ? std::string_view() : found->second;
}

void LogBlock::ForEachDatum(const std::function<void(std::string_view)>& visit) const {
  std::string_view rest = content;
  if (const auto version = Take<int32_t>(rest); version < 1 || version > kContentVersion)
    throw DamagedFile("an Avro log block has the version {}", version);
  for (auto count = Take<int32_t>(rest); count > 0; --count) visit(Take(rest, Take<int32_t>(rest)));
  if (!rest.empty()) throw DamagedFile("an Avro log block holds more than its records");
}

std::string_view LogBlock::DeleteDatum() const {
  std::string_view rest = content;
  if (const auto version = Take<int32_t>(rest); version != kContentVersion)
    throw Error(ErrorKind::kConfig,
                "lakefeed cannot read Hudi delete blocks of version {}{}; compact the table with Hudi", version,
                version < kContentVersion ? ", which use Java's Kryo" : "");
  return Take(rest, Take<int32_t>(rest));
}

LogContent ParseLog(std::string_view bytes) {
  LogContent log;
  while (!bytes.empty()) {
    if (const std::string_view body = BodyOf(bytes); !body.empty()) {
      log.blocks.push_back(ParseBlock(body));
      bytes.remove_prefix(kMagic.size() + 16 + body.size());
    } else {
      log.has_torn_block = true;
      bytes.remove_prefix(std::min(bytes.find(kMagic, 1), bytes.size()));
    }
  }
  return log;
}

std::string EncodeAvroBlock(std::string_view schema, const std::vector<std::string>& datums) {
  std::string content;
  Append<int32_t>(content, kContentVersion);
  Append<int32_t>(content, datums.size());
  for (const std::string& datum : datums) {
    Append<int32_t>(content, datum.size());
    content += datum;
  }
  std::string body;
  for (const size_t number :
       std::initializer_list<size_t>{kFormatVersion, LogBlock::kAvro, 1, LogBlock::kSchema, schema.size()})
    Append<int32_t>(body, number);
  body += schema;
  Append<int64_t>(body, content.size());
  body += content;
  Append<int32_t>(body, 0);  // an empty footer
  std::string block(kMagic);
  Append<int64_t>(block, body.size() + 8);
  block += body;
  Append<int64_t>(block, block.size());
  return block;
}

}  // namespace lakefeed::hudi
