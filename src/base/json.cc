#include "base/json.h"

namespace lakefeed {

std::string DumpJson(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

Json ParseJson(std::string_view text) { return Json::parse(text); }

Json TryParseJson(std::string_view text) { return Json::parse(text, nullptr, false); }

}  // namespace lakefeed
