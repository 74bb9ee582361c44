#pragma once

#include <string>
#include <string_view>

namespace lakefeed {

// Keeps secrets out of all that the program says. Every Error and every line of the log passes through Redact.
// Thread-safe.

// From now on Redact shows `shown` in place of `value`. A value of fewer than four bytes is no secret.
void RegisterSecret(std::string_view value, std::string_view shown = "***");

// Hides the noted secrets, and the password and query string of any URL.
std::string Redact(std::string_view text);
bool HoldsRegisteredSecret(std::string_view text);

// By its name, such as fs.s3a.secret.key, or by a password in its value.
bool IsSecretSetting(std::string_view key, std::string_view value);

}  // namespace lakefeed
