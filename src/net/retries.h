#pragma once

#include <cstdint>
#include <optional>

#include "base/backoff.h"
#include "base/error.h"

namespace lakefeed {

// The waits between the tries of one request to a store or a catalog: about ten seconds of them, or fewer where each
// try is slow to fail.
class Retries {
 public:
  explicit Retries(const WorkContext& context) : context_(context), backoff_(context, 9, 100, 3'000) {}
  Retries(const Retries&) = delete;
  Retries& operator=(const Retries&) = delete;
  ~Retries();

  // After a try that failed, and whose server may have asked for a pause. False when it is time to give up.
  [[nodiscard]] bool Wait(int64_t asked_ms = 0);

 private:
  const WorkContext& context_;
  Backoff backoff_;
  int failures_ = 0;
  std::optional<int64_t> failing_since_ms_;
};

// The credentials were refused or could not be had, and their source may yet give others.
class CredentialsLapsed : public Error {
 public:
  explicit CredentialsLapsed(const Error& cause) : Error(cause) {}
};

}  // namespace lakefeed
