#include "progress/attempt.h"

#include <fmt/format.h>

#include <charconv>

#include "base/text.h"
#include "base/units.h"

namespace lakefeed {

std::string Attempt::Name() const { return fmt::format("{:010}-{:08x}", batch, tag); }

std::optional<Attempt> Attempt::FromName(std::string_view text) {
  if (text.size() < kNameBytes) return std::nullopt;
  Attempt attempt{.batch = ParseInteger(text.substr(0, 10)).value_or(-1)};
  std::from_chars(text.begin() + 11, text.begin() + kNameBytes, attempt.tag, 16);
  if (attempt.batch < 0 || !text.starts_with(attempt.Name())) return std::nullopt;
  return attempt;
}

std::string PathName(std::string_view pipeline) {
  return PercentEncode(pipeline, pipeline.starts_with('.') ? "-_" : "-_.");
}

}  // namespace lakefeed
