#include "base/logger.h"

#include "base/checksum.h"

namespace lakefeed {
namespace {

// Bounds memory: a run that lasts for months may give a new warning for every file.
constexpr size_t kRememberedWarningsMax = 100'000;

thread_local Logger* scoped_logger = nullptr;

}  // namespace

Logger& Logger::Current() {
  static Logger process;
  return scoped_logger != nullptr ? *scoped_logger : process;
}

bool Logger::IsNew(std::string_view warning) {
  const std::scoped_lock lock(mutex_);
  if (warned_.size() == kRememberedWarningsMax) warned_.clear();
  return warned_.insert(Hash64(warning)).second;
}

LogScope::LogScope(Logger& logger) : outer_(std::exchange(scoped_logger, &logger)) {}

LogScope::~LogScope() { scoped_logger = outer_; }

}  // namespace lakefeed
