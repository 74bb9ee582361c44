#include "format/compression.h"

#include <isa-l/igzip_lib.h>
#include <zstd.h>

#include "base/buffer.h"
#include "base/units.h"

namespace lakefeed {
namespace {

using namespace std::string_view_literals;

// Compressed input, a block at a time.
class Input {
 public:
  explicit Input(std::unique_ptr<ByteStream> stream) : stream_(std::move(stream)) {}

  // Empty only at the end.
  std::string_view Peek() {
    if (unread_.empty()) {
      char* const block = block_.Room(kBlockBytes);
      size_t size = 0;
      // A whole block, so that a header is not cut in two needlessly.
      while (size < kBlockBytes) {
        const size_t count = stream_->Read({block + size, kBlockBytes - size});
        if (count == 0) break;
        size += count;
      }
      unread_ = {block, size};
    }
    return unread_;
  }
  void Consume(size_t bytes) { unread_.remove_prefix(bytes); }

 private:
  static constexpr size_t kBlockBytes = 128 * kKiB;

  std::unique_ptr<ByteStream> stream_;
  Buffer block_;
  std::string_view unread_;
};

class GzipStream final : public ByteStream {
 public:
  explicit GzipStream(std::unique_ptr<ByteStream> compressed) : input_(std::move(compressed)) {
    isal_inflate_init(&state_);
  }

  size_t Read(std::span<char> out) override {
    for (;;) {
      const std::string_view in = input_.Peek();
      if (phase_ == Phase::kBetween) {
        if (in.empty()) return 0;
        if (in.front() == '\0') {  // tape-style padding
          input_.Consume(1);
          continue;
        }
        if (in.front() != '\x1F')
          throw DamagedFile("it holds bytes that are not gzip where a gzip member should start");
        isal_inflate_reset(&state_);
        isal_gzip_header_init(&header_);
        phase_ = Phase::kHeader;
      }
      state_.next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(in.data()));
      state_.avail_in = static_cast<uint32_t>(in.size());
      const size_t produced = phase_ == Phase::kHeader ? ReadHeader() : Inflate(out);
      input_.Consume(in.size() - state_.avail_in);
      if (produced > 0) return produced;
      if (in.empty() && phase_ != Phase::kBetween) throw TruncatedFile("its gzip stream is cut short");
    }
  }

 private:
  enum class Phase : uint8_t { kBetween, kHeader, kBody };

  size_t ReadHeader() {
    const int result = isal_read_gzip_header(&state_, &header_);
    if (result < 0) throw DamagedFile("a gzip header is damaged");
    if (result == ISAL_DECOMP_OK) {
      state_.crc_flag = ISAL_GZIP_NO_HDR_VER;
      phase_ = Phase::kBody;
    }
    return 0;
  }

  size_t Inflate(std::span<char> out) {
    const auto room = static_cast<uint32_t>(std::min<size_t>(out.size(), kGiB));
    state_.next_out = reinterpret_cast<uint8_t*>(out.data());
    state_.avail_out = room;
    const int result = isal_inflate(&state_);
    if (result == ISAL_INCORRECT_CHECKSUM) throw DamagedFile("its gzip checksum is wrong");
    if (result < 0) throw DamagedFile("its gzip stream is damaged");
    if (state_.block_state == ISAL_BLOCK_FINISH) phase_ = Phase::kBetween;
    return room - state_.avail_out;
  }

  Input input_;
  Phase phase_ = Phase::kBetween;
  inflate_state state_;
  isal_gzip_header header_;
};

class ZstdStream final : public ByteStream {
 public:
  explicit ZstdStream(std::unique_ptr<ByteStream> compressed) : input_(std::move(compressed)) {}

  size_t Read(std::span<char> out) override {
    for (;;) {
      const std::string_view in = input_.Peek();
      if (in.empty() && !in_frame_) return 0;
      ZSTD_inBuffer from{in.data(), in.size(), 0};
      ZSTD_outBuffer to{out.data(), out.size(), 0};
      const size_t result = ZSTD_decompressStream(context_.get(), &to, &from);
      if (ZSTD_isError(result) != 0) throw DamagedFile("its zstd stream cannot be read: {}", ZSTD_getErrorName(result));
      input_.Consume(from.pos);
      in_frame_ = result != 0;
      if (to.pos > 0) return to.pos;
      if (in.empty() && in_frame_) throw TruncatedFile("its zstd stream is cut short");
    }
  }

 private:
  Input input_;
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool in_frame_ = false;
};

}  // namespace

Compression DetectCompression(std::string_view head) {
  if (head.starts_with("\x1F\x8B")) return Compression::kGzip;
  const bool skippable_frame = head.size() >= 4 && (Load<uint32_t>(head.data()) & ~0xFU) == ZSTD_MAGIC_SKIPPABLE_START;
  if (head.starts_with("\x28\xB5\x2F\xFD") || skippable_frame) return Compression::kZstd;
  static constexpr std::pair<std::string_view, std::string_view> kOthers[] = {
      {"PK\x03\x04", "a zip archive or an Excel workbook"},
      {"\xFD\x37zXZ\0"sv, "compressed with xz"},
      {"BZh91AY&SY", "compressed with bzip2"},
      {"\x04\x22\x4D\x18", "compressed with LZ4"},
      {"\xFF\x06\0\0sNaPpY"sv, "compressed with Snappy"},
      {"\xD0\xCF\x11\xE0", "an Excel workbook"},
      {"Obj\x01", "an Avro file"}};
  for (const auto& [magic, name] : kOthers) {
    if (head.starts_with(magic))
      throw DamagedFile("it is {}; lakefeed reads Parquet, and text that is plain, gzip or zstd", name);
  }
  return Compression::kNone;
}

std::unique_ptr<ByteStream> Decompress(std::unique_ptr<ByteStream> compressed, Compression compression) {
  if (compression == Compression::kGzip) return std::make_unique<GzipStream>(std::move(compressed));
  if (compression == Compression::kZstd) return std::make_unique<ZstdStream>(std::move(compressed));
  return compressed;
}

std::string CompressZstd(std::string_view bytes) {
  const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size = ZSTD_compress2(context.get(), frame.data(), frame.size(), bytes.data(), bytes.size());
  Require(ZSTD_isError(size) == 0, "zstd compresses into a buffer of its own bound");
  frame.resize(size);
  return frame;
}

}  // namespace lakefeed
