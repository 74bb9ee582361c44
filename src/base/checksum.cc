#include "base/checksum.h"

#include <isa-l/crc64.h>
#include <xxhash.h>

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

}  // namespace lakefeed
