#include "format/json/fast_path.h"

#include <bit>

#include "format/json/fast_decoder.h"

namespace lakefeed {
namespace {

// Eight bytes at a time in an ordinary register.
struct Portable {
  static constexpr size_t kWidth = 8;

  static size_t PlainBytes(const char* at) {
    constexpr uint64_t kOnes = 0x0101010101010101;
    // A borrow can mark bytes after the first match wrongly, but never one before it.
    const auto below = [](uint64_t word, uint64_t bound) { return (word - kOnes * bound) & ~word & kOnes * 0x80; };
    const auto word = Load<uint64_t>(at);
    return std::countr_zero(below(word, 0x20) | below(word ^ kOnes * '"', 1) | below(word ^ kOnes * '\\', 1)) / 8;
  }

  static bool MatchesHead(const char* at, const SeenKey& key) {
    return std::memcmp(at, key.head, std::min<size_t>(key.size, SeenKey::kHeadBytes)) == 0;
  }
};

}  // namespace

FastPathKind BestFastPath() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2"))
    return FastPathKind::kAvx2;
#endif
  return FastPathKind::kPortable;
}

std::unique_ptr<FastPath> MakeFastPath(FastPathKind kind, FastPathTarget target) {
  if (kind == FastPathKind::kNone) return nullptr;
#if defined(__x86_64__)
  if (kind == FastPathKind::kAvx2) return MakeAvx2FastPath(std::move(target));
#endif
  return std::make_unique<FastDecoder<Portable>>(std::move(target));
}

}  // namespace lakefeed
