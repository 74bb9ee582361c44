#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

// Messages for people, on standard error. Thread-safe.
namespace lakefeed {

enum class LogLevel { kInfo, kWarning, kError };

void Log(LogLevel level, std::string_view message);
// Messages below this level are dropped.
void SetLogLevel(LogLevel level);
// Warns in one line, unless this pipeline has already given the same warning.
void WarnOnce(const std::string& message);
// For a handler that no exception may leave, such as a destructor's: warns of a failure and of its consequence. A bug
// of ours is logged as an error instead, so that it is not taken for a store's bad day.
void ReportFailure(std::string_view consequence, const std::exception& failure);
// Shows a line that stays below the messages and is redrawn in place. Empty removes it. For terminals.
void SetLiveLine(std::string line);

template <typename... Args>
void Info(fmt::format_string<Args...> message, Args&&... args) {
  Log(LogLevel::kInfo, FormatMessage(message.get(), fmt::make_format_args(args...)));
}

template <typename... Args>
void Warn(fmt::format_string<Args...> message, Args&&... args) {
  Log(LogLevel::kWarning, FormatMessage(message.get(), fmt::make_format_args(args...)));
}

}  // namespace lakefeed
