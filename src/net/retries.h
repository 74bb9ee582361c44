#pragma once

#include <cstdint>
#include <optional>

#include "base/error.h"
#include "base/work/backoff.h"

namespace lakefeed {

// The waits between the tries of one request to a store or a catalog: about ten seconds of them, or fewer where each
// try is slow to fail.
class Retries {
 public:
  explicit Retries(const WorkContext& context) : context_(context), backoff_(context, 9, 100, 3'000) {}
  Retries(const Retries&) = delete;
  Retries& operator=(const Retries&) = delete;
  ~Retries();

  // Call after a try has failed. Sleeps until the next try is due, and then for any pause of `asked_ms` that the server
  // asked for, up to 30 seconds. Returns false when it is time to give up.
  [[nodiscard]] bool Wait(int64_t asked_ms = 0);

 private:
  const WorkContext& context_;
  Backoff backoff_;
  int failures_ = 0;
  std::optional<int64_t> failing_since_ms_;
};

// The credentials were refused or could not be obtained, but their source may give valid ones later.
class CredentialsLapsed : public Error {
 public:
  explicit CredentialsLapsed(const Error& cause) : Error(cause) {}
};

}  // namespace lakefeed
