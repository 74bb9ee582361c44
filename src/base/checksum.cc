#include "base/checksum.h"

#include <isa-l/crc.h>
#include <isa-l/crc64.h>
#include <openssl/evp.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"

namespace lakefeed {
namespace {

// Polynomials over GF(2), bit-reflected: the top bit is the constant term.
constexpr uint64_t kOne = uint64_t{1} << 63;
constexpr uint64_t kModulus = 0xC96C5795D7870F42;

uint64_t Multiply(uint64_t a, uint64_t b) {
  uint64_t product = 0;
  for (; a != 0; a <<= 1) {
    if ((a & kOne) != 0) product ^= b;
    b = (b >> 1) ^ ((b & 1) * kModulus);
  }
  return product;
}

}  // namespace

uint64_t Hash64(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint32_t Crc32(std::string_view bytes) {
  return crc32_gzip_refl(0, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

uint32_t Murmur3(std::string_view bytes) {
  uint32_t hash = 0;
  for (size_t at = 0; at < bytes.size(); at += 4) {
    uint32_t word = 0;
    std::memcpy(&word, bytes.data() + at, std::min<size_t>(4, bytes.size() - at));
    hash ^= std::rotl(word * 0xCC9E2D51, 15) * 0x1B873593;
    if (at + 4 <= bytes.size()) hash = std::rotl(hash, 13) * 5 + 0xE6546B64;
  }
  hash ^= static_cast<uint32_t>(bytes.size());
  hash = (hash ^ hash >> 16) * 0x85EBCA6B;
  hash = (hash ^ hash >> 13) * 0xC2B2AE35;
  return hash ^ hash >> 16;
}

uint64_t Crc64(uint64_t crc, std::string_view bytes) {
  return crc64_ecma_refl(crc, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

uint64_t Crc64Combine(uint64_t first, uint64_t second, int64_t second_bytes) {
  // Shifts `first` past the second run, by squaring x^8.
  for (uint64_t power = kOne >> 8; second_bytes != 0 && first != 0; second_bytes >>= 1) {
    if ((second_bytes & 1) != 0) first = Multiply(first, power);
    power = Multiply(power, power);
  }
  return first ^ second;
}

Md5::Md5() : state_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  Require(state_ && EVP_DigestInit_ex(state_.get(), EVP_md5(), nullptr) == 1, "OpenSSL has MD5");
}

void Md5::Add(std::string_view bytes) { EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size()); }

Md5::Digest Md5::Finish() {
  Digest digest{};
  EVP_DigestFinal_ex(state_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return digest;
}

Md5::Digest Md5::Of(std::string_view bytes) {
  Md5 md5;
  md5.Add(bytes);
  return md5.Finish();
}

std::optional<Md5::Digest> Md5::FromBytes(std::string_view bytes) {
  Digest digest{};
  if (bytes.size() != digest.size()) return std::nullopt;
  bytes.copy(digest.data(), digest.size());
  return digest;
}

}  // namespace lakefeed
