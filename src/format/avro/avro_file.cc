#include "format/avro/avro_file.h"

#include <bit>

#include "base/buffer.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "format/block_codec.h"

namespace lakefeed {
namespace {

constexpr std::string_view kMagic = "Obj\x01";
constexpr size_t kSyncBytes = 16;
constexpr size_t kBlockBytes = 256 * kKiB;

}  // namespace

AvroReader::AvroReader(std::string_view bytes) : blocks_(bytes) {
  if (!bytes.starts_with(kMagic)) throw DamagedFile("it is not an Avro file");
  blocks_.Take(kMagic.size());
  blocks_.ForEachInBlocks([&] {
    std::string& value = header_[std::string(blocks_.Bytes())];
    value = blocks_.Bytes();
  });
  sync_ = blocks_.Take(kSyncBytes);
  header_.try_emplace("avro.codec", "null");
  schema_ = AvroType::Parse(TryParseJson(header_["avro.schema"]));
}

std::string AvroReader::Decompress(std::string_view block) const {
  const std::string& codec = header_.at("avro.codec");
  if (codec == "null") return std::string(block);
  if (codec == "deflate") return DecompressBlock(BlockCodec::kDeflate, block);
  if (codec == "zstandard") return DecompressBlock(BlockCodec::kZstd, block);
  if (codec != "snappy")
    throw Error(ErrorKind::kConfig, "lakefeed cannot read Avro files with the codec '{}'", Excerpt(codec));
  if (block.size() < 4) throw DamagedFile("it is cut short");
  std::string plain = DecompressBlock(BlockCodec::kSnappy, block.substr(0, block.size() - 4));
  if (Crc32(plain) != std::byteswap(Load<uint32_t>(block.end() - 4))) throw DamagedFile("a block's checksum is wrong");
  return plain;
}

void AvroReader::ForEachRecord(const std::function<void(AvroDecoder&)>& read) const {
  for (AvroDecoder blocks = blocks_; !blocks.at_end();) {
    const int64_t count = blocks.Long();
    const std::string block = Decompress(blocks.Bytes());
    if (blocks.Take(kSyncBytes) != sync_) throw DamagedFile("a block does not end in the file's marker");
    if (count < 0 || count > std::ssize(block)) throw DamagedFile("it is cut short");
    AvroDecoder records(block);
    for (int64_t i = 0; i < count; ++i) read(records);
    if (!records.at_end()) throw DamagedFile("a block holds more than its {}", CountOf(count, "record"));
  }
}

AvroWriter::AvroWriter(std::string schema, AvroHeader header)
    : compresses_(header.try_emplace("avro.codec", "deflate").first->second == "deflate") {
  header["avro.schema"] = std::move(schema);
  file_.bytes() = kMagic;
  file_.Long(std::ssize(header));
  for (const auto& [key, value] : header) {
    file_.Bytes(key);
    file_.Bytes(value);
  }
  file_.Long(0);
  sync_ = fmt::format("{:016x}", Hash64(file_.bytes()));
  file_.bytes() += sync_;
}

AvroEncoder& AvroWriter::NextRecord() {
  if (block_.bytes().size() >= kBlockBytes) EndBlock();
  ++records_in_block_;
  return block_;
}

void AvroWriter::EndBlock() {
  if (records_in_block_ == 0) return;
  file_.Long(std::exchange(records_in_block_, 0));
  file_.Bytes(compresses_ ? CompressBlock(BlockCodec::kDeflate, block_.bytes()) : block_.bytes());
  file_.bytes() += sync_;
  block_.bytes().clear();
}

std::string AvroWriter::Finish() {
  EndBlock();
  return std::move(file_.bytes());
}

}  // namespace lakefeed
