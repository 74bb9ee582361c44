#include "base/error.h"

#include <deque>
#include <vector>

#include "base/json_log.h"
#include "base/secrets.h"
#include "base/text.h"

namespace lakefeed {

std::string FormatMessage(fmt::string_view message, fmt::format_args args) {
  std::deque<std::string> escaped;
  std::vector<fmt::format_args::format_arg> safe;
  for (int i = 0; args.get(i); ++i) {
    safe.push_back(args.get(i));
    args.get(i).visit([&]<typename T>(T value) {
      if constexpr (std::is_same_v<T, fmt::string_view>) {
        if (IsJsonLog()) return;  // JSON has escapes of its own
        fmt::string_view text = escaped.emplace_back(EscapeControls(Redact({value.data(), value.size()})));
        safe.back() = text;
      }
    });
  }
  return Redact(fmt::vformat(message, fmt::format_args(safe.data(), static_cast<int>(safe.size()))));
}

}  // namespace lakefeed
