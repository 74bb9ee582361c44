#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

struct evp_md_ctx_st;

namespace lakefeed {

// The 64-bit XXH3 hash. Its values are stored in progress, so the algorithm must not change.
uint64_t Hash64(std::string_view bytes);

// The CRC-32 that zlib and gzip use.
uint32_t Crc32(std::string_view bytes);
// MurmurHash3, x86, 32 bits, seed 0.
uint32_t Murmur3(std::string_view bytes);

// CRC-64/XZ, continued from `crc` (0 at the start).
uint64_t Crc64(uint64_t crc, std::string_view bytes);
// The CRC of two runs of bytes back to back, from the CRC of each: ranges read by different
// threads give the same fingerprint as one pass over the file.
uint64_t Crc64Combine(uint64_t first, uint64_t second, int64_t second_bytes);

// Computes MD5, the checksum that object stores keep, over bytes that are added piece by piece.
class Md5 {
 public:
  using Digest = std::array<char, 16>;

  Md5();
  void Add(std::string_view bytes);
  Digest Finish();

  static Digest Of(std::string_view bytes);
  // Takes `bytes` as a digest that was computed elsewhere. Returns nothing unless there are exactly 16.
  static std::optional<Digest> FromBytes(std::string_view bytes);

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> state_;
};

}  // namespace lakefeed
