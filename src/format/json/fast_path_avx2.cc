#if defined(__x86_64__)

#include <immintrin.h>

#define LAKEFEED_VECTOR_TARGET [[gnu::target("avx2,bmi,bmi2")]]
#include "format/json/fast_decoder.h"

namespace lakefeed {
namespace {

struct Avx2 {
  static constexpr size_t kWidth = 32;

  LAKEFEED_INLINE static __m256i LoadBytes(const char* at) {
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(at));
  }

  LAKEFEED_INLINE static size_t PlainBytes(const char* at) {
    const __m256i bytes = LoadBytes(at);
    const __m256i quote = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('"'));
    const __m256i backslash = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('\\'));
    const __m256i control = _mm256_cmpeq_epi8(_mm256_subs_epu8(bytes, _mm256_set1_epi8(0x1F)), _mm256_setzero_si256());
    return _tzcnt_u32(_mm256_movemask_epi8(_mm256_or_si256(_mm256_or_si256(quote, backslash), control)));
  }

  LAKEFEED_INLINE static bool MatchesHead(const char* at, const SeenKey& key) {
    const uint32_t equal = _mm256_movemask_epi8(_mm256_cmpeq_epi8(LoadBytes(at), LoadBytes(key.head)));
    return (key.head_mask & ~equal) == 0;
  }
};

}  // namespace

std::unique_ptr<FastPath> MakeAvx2FastPath(FastPathTarget target) {
  return std::make_unique<FastDecoder<Avx2>>(std::move(target));
}

}  // namespace lakefeed

#endif
