#pragma once

#include <cstdint>
#include <string>

namespace lakefeed {

class Waker;

// The wall clock. Tests pass their own. Thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;
  virtual int64_t NowMs() const = 0;
  virtual void SleepMs(int64_t milliseconds) = 0;
  // Sleeps, but may return early once `waker` has been woken.
  virtual void SleepUnlessWoken(int64_t milliseconds, Waker& /*waker*/) { SleepMs(milliseconds); }
};

// Randomness. Tests pass their own. Thread-safe.
class Random {
 public:
  virtual ~Random() = default;
  virtual uint64_t Next() = 0;
  std::string NextUuid();
};

// The same numbers for the same seed. One thread at a time.
class SeededRandom final : public Random {
 public:
  explicit SeededRandom(uint64_t seed) : state_(seed) {}
  uint64_t Next() override;

 private:
  uint64_t state_;
};

Clock& SystemClock();
Random& SystemRandom();

// For measuring spans: unlike the wall clock, it never steps.
int64_t SteadyMs();

}  // namespace lakefeed
