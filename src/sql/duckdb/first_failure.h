#pragma once

#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "base/logger.h"

namespace lakefeed::duck {

// Keeps the first exception thrown by a callback that DuckDB calls, since DuckDB passes on only its text. Thread-safe.
class FirstFailure {
 public:
  // Runs `work`. If that throws, keeps the exception unless one is kept already, and returns its message.
  std::optional<std::string> Guard(const std::function<void()>& work) {
    const LogScope scope(logger_);
    try {
      work();
      return std::nullopt;
    } catch (const std::exception& error) {
      const std::scoped_lock lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
      return error.what();
    }
  }

  // Throws the exception that is kept, if there is one, and forgets it.
  void Rethrow() {
    const std::scoped_lock lock(mutex_);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  Logger& logger_ = Logger::Current();  // DuckDB calls `work` on threads of its own
  std::mutex mutex_;
  std::exception_ptr failure_;
};

}  // namespace lakefeed::duck
