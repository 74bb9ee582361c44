#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace lakefeed {

// What the caller should do next. The value is the program's exit code.
enum class ErrorKind {
  kBug = 1,
  kConfig = 2,       // fix the command or configuration
  kUnavailable = 3,  // storage is unavailable; try later
  kData = 4,         // the data or the stored progress needs a person
  kSuperseded = 5,   // another run of this pipeline took over
};

// Formats a message for people, without secrets. Control characters in arguments that are strings, as a file's name may
// have, are escaped. A C string, such as what(), is taken to be a message already, and may have several lines.
std::string FormatMessage(fmt::string_view message, fmt::format_args args);

// The one failure type. A message says what happened, where, and the way out.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  Error(ErrorKind kind, fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(FormatMessage(message.get(), fmt::make_format_args(args...))), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

// The bytes of one file are not what its format requires. The message gives only the cause:
// the caller knows the file, and decides whether it stops the run.
class DamagedFile : public Error {
 public:
  template <typename... Args>
  explicit DamagedFile(fmt::format_string<Args...> cause, Args&&... args)
      : Error(ErrorKind::kData, cause, std::forward<Args>(args)...) {}
};

// Throws `error` again if its kind is kBug. A handler that carries on after a failure calls this first, because a bug
// in lakefeed must still end the run.
inline void RethrowIfBug(const Error& error) {
  if (error.kind() == ErrorKind::kBug) throw Error(error);
}

// Checks one of lakefeed's own invariants, in every build. Throws kBug if it does not hold.
inline void Require(bool holds, const char* invariant) {
  if (!holds) throw Error(ErrorKind::kBug, "internal error, please report it: expected that {}", invariant);
}

}  // namespace lakefeed
