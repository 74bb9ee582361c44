#pragma once

#include <string>
#include <string_view>

namespace lakefeed {

// Keeps secrets out of all that the program says. Every Error and every line of the log passes through Redact.
// Thread-safe.

// Makes Redact show `shown` in place of `value` from now on. A value of fewer than four bytes is not registered.
void RegisterSecret(std::string_view value, std::string_view shown = "***");

// Returns `text` with the registered secrets hidden, and also the password and query string of any URL.
std::string Redact(std::string_view text);
bool HoldsRegisteredSecret(std::string_view text);

// Whether a setting is secret, going by its key, such as fs.s3a.secret.key, or by a password inside its value.
bool IsSecretSetting(std::string_view key, std::string_view value);

}  // namespace lakefeed
