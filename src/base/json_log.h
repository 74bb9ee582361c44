#pragma once

#include <string_view>

#include "base/json_fwd.h"
#include "base/log.h"

// The log as one JSON object a line, with `time`, `level` and `message`.
namespace lakefeed {

// Switches the log to JSON. Call before the first thread starts.
void StartJsonLog();
bool IsJsonLog();

// Logs a message. A JSON log also shows the members of the object `fields`; a text log leaves them out.
void LogWithFields(LogLevel level, std::string_view message, const Json& fields);
// Logs from a signal handler: takes no lock and allocates no memory. The message is cut at 256 bytes, and must need no
// JSON escapes.
void LogFromSignal(LogLevel level, std::string_view message);

}  // namespace lakefeed
