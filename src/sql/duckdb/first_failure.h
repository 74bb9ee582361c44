#pragma once

#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "base/logger.h"

namespace lakefeed::duck {

// DuckDB turns the exception of a function that it calls into text; this keeps the original. Thread-safe.
class FirstFailure {
 public:
  // Gives the message of what `work` threw, if anything.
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
