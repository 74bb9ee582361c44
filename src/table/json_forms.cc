#include "table/json_forms.h"

#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace lakefeed {
namespace {

constexpr int kMetadataDepthMax = 1000;
// These limits leave room to add to a counter or an id without overflow.
constexpr int64_t kCounterMax = int64_t{1} << 62;
constexpr int64_t kIdMax = INT32_MAX - 1'000'000;

bool HasForm(const Json& value, JsonForm form) {
  const auto is_within = [&](int64_t least, int64_t most) {
    if (value.is_number_unsigned()) return std::cmp_less_equal(value.get<uint64_t>(), most);
    return value.is_number_integer() && value.get<int64_t>() >= least && value.get<int64_t>() <= most;
  };
  switch (form) {
    case JsonForm::kText: return value.is_string();
    case JsonForm::kFlag: return value.is_boolean();
    case JsonForm::kId: return is_within(-1, kIdMax);
    case JsonForm::kCounter: return is_within(-1, kCounterMax);
    case JsonForm::kLong: return value.is_number_integer();  // DuckDB writes ids past the signed range
    case JsonForm::kList: return value.is_array();
    case JsonForm::kObject: return value.is_object();
  }
  return false;
}

}  // namespace

void RequireForms(const Json& object, std::string_view what, std::initializer_list<ExpectedMember> members) {
  if (!object.is_object()) throw DamagedFile("{} cannot be {}", what, Excerpt(DumpJson(object)));
  for (const auto& [key, form, is_required] : members) {
    const Json& value = Member(object, key);
    if (value.is_null() ? is_required : !HasForm(value, form))
      throw DamagedFile("'{}' of {} cannot be {}", key, what, Excerpt(DumpJson(value)));
  }
}

void RequireShallow(const Json& json, int depth) {
  if (depth > kMetadataDepthMax) throw DamagedFile("it is nested deeper than {} levels", kMetadataDepthMax);
  if (!json.is_structured()) return;
  for (const Json& part : json) RequireShallow(part, depth + 1);
}

}  // namespace lakefeed
