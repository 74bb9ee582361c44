#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

// Messages for people, on standard error. Thread-safe.
namespace lakefeed {

enum class LogLevel { kInfo, kWarning, kError };

// Writes a message, with secrets hidden, control characters escaped, and the name of this thread's pipeline.
void Log(LogLevel level, std::string_view message);
// Drops messages below `level` from now on.
void SetLogLevel(LogLevel level);
// Warns in one line, unless this pipeline has already given the same warning.
void WarnOnce(const std::string& message);
// Warns of a failure and of its consequence, for a handler that no exception may leave, such as a destructor's. A bug
// in lakefeed is logged as an error instead, so that it is not mistaken for a transient failure of a store.
void ReportFailure(std::string_view consequence, const std::exception& failure);
// Shows a status line on a terminal, which stays below the messages and is redrawn in place. An empty line removes it.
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
