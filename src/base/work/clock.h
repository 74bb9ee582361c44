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

// A source of random numbers. Tests pass their own. Thread-safe.
class Random {
 public:
  virtual ~Random() = default;
  virtual uint64_t Next() = 0;
  // Returns a version 4 UUID, in the form with hyphens.
  std::string NextUuid();
};

// A Random that gives the same numbers for the same seed. One thread at a time.
class SeededRandom final : public Random {
 public:
  explicit SeededRandom(uint64_t seed) : state_(seed) {}
  uint64_t Next() override;

 private:
  uint64_t state_;
};

Clock& SystemClock();
Random& SystemRandom();

// Milliseconds on a monotonic clock, for measuring durations. Unlike the wall clock, it never jumps.
int64_t SteadyMs();

}  // namespace lakefeed
