#include "base/work/clock.h"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "base/checksum.h"
#include "base/error.h"
#include "base/work/waker.h"

namespace lakefeed {
namespace {

template <typename Source>
int64_t Milliseconds() {
  return std::chrono::duration_cast<std::chrono::milliseconds>(Source::now().time_since_epoch()).count();
}

class RealClock final : public Clock {
 public:
  int64_t NowMs() const override { return Milliseconds<std::chrono::system_clock>(); }
  void SleepMs(int64_t milliseconds) override { std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds)); }
  void SleepUnlessWoken(int64_t milliseconds, Waker& waker) override { waker.Await(milliseconds); }
};

class RealRandom final : public Random {
 public:
  uint64_t Next() override {
    uint64_t value = 0;
    Require(getentropy(&value, sizeof(value)) == 0, "the system gives random bytes");
    return value;
  }
};

}  // namespace

std::string Random::NextUuid() {
  const uint64_t high = Next();
  const uint64_t low = Next();
  return fmt::format("{:08x}-{:04x}-4{:03x}-{:04x}-{:012x}", high >> 32, high >> 16 & 0xFFFF, high & 0xFFF,
                     0x8000 | (low >> 50), low & 0xFFFFFFFFFFFF);
}

uint64_t SeededRandom::Next() { return state_ = Hash64(std::to_string(state_)); }

Clock& SystemClock() {
  static RealClock clock;
  return clock;
}

Random& SystemRandom() {
  static RealRandom random;
  return random;
}

int64_t SteadyMs() { return Milliseconds<std::chrono::steady_clock>(); }

}  // namespace lakefeed
