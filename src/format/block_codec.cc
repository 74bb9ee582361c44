#include "format/block_codec.h"

#include <arrow/util/compression.h>

#include "base/units.h"
#include "base/varint.h"
#include "format/arrow_util.h"

namespace lakefeed {
namespace {

constexpr int64_t kBlockBytesMax = 2 * kGiB;

std::unique_ptr<arrow::util::Codec> Open(BlockCodec codec) {
  using arrow::util::Codec;
  if (codec == BlockCodec::kSnappy) return Check(Codec::Create(arrow::Compression::SNAPPY));
  if (codec == BlockCodec::kZstd) return Check(Codec::Create(arrow::Compression::ZSTD));
  arrow::util::GZipCodecOptions options;
  options.compression_level = 1;
  options.gzip_format = codec == BlockCodec::kGzip ? arrow::util::GZipFormat::GZIP : arrow::util::GZipFormat::DEFLATE;
  return Check(Codec::Create(arrow::Compression::GZIP, options));
}

const uint8_t* In(std::string_view bytes) { return reinterpret_cast<const uint8_t*>(bytes.data()); }
uint8_t* Out(std::string& bytes) { return reinterpret_cast<uint8_t*>(bytes.data()); }

template <typename T>
T Intact(arrow::Result<T> result) {
  if (!result.ok()) throw DamagedFile("a compressed block is damaged ({})", result.status().message());
  return *result;
}

// A Snappy block starts with its length as a varint.
std::string DecompressSnappy(std::string_view bytes) {
  std::string_view header = bytes;
  const uint64_t size = TakeVarint(header);
  if (size > 256 * bytes.size()) throw DamagedFile("a compressed block is damaged");
  std::string plain(size, '\0');
  plain.resize(
      Intact(Open(BlockCodec::kSnappy)->Decompress(std::ssize(bytes), In(bytes), std::ssize(plain), Out(plain))));
  return plain;
}

}  // namespace

std::string CompressBlock(BlockCodec codec, std::string_view bytes) {
  const auto compressor = Open(codec);
  std::string packed(compressor->MaxCompressedLen(std::ssize(bytes), In(bytes)), '\0');
  packed.resize(Check(compressor->Compress(std::ssize(bytes), In(bytes), std::ssize(packed), Out(packed))));
  return packed;
}

std::string DecompressBlock(BlockCodec codec, std::string_view bytes) {
  if (codec == BlockCodec::kSnappy) return DecompressSnappy(bytes);
  const auto decompressor = Check(Open(codec)->MakeDecompressor());
  std::string plain(4 * bytes.size() + kKiB, '\0');
  int64_t size = 0;
  while (!decompressor->IsFinished()) {
    if (size > kBlockBytesMax) throw DamagedFile("a compressed block holds more than {}", FormatBytes(kBlockBytesMax));
    if (size == std::ssize(plain)) plain.resize(2 * size);
    const auto step =
        Intact(decompressor->Decompress(std::ssize(bytes), In(bytes), std::ssize(plain) - size, Out(plain) + size));
    if (step.bytes_read + step.bytes_written == 0 && !decompressor->IsFinished())
      throw DamagedFile("a compressed block is cut short");
    bytes.remove_prefix(step.bytes_read);
    size += step.bytes_written;
  }
  plain.resize(size);
  return plain;
}

}  // namespace lakefeed
