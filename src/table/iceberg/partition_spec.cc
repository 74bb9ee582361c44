#include "table/iceberg/partition_spec.h"

#include <algorithm>
#include <ranges>

#include "base/calendar.h"
#include "base/error.h"
#include "base/units.h"
#include "table/iceberg/iceberg_schema.h"
#include "table/iceberg/metadata.h"

namespace lakefeed::iceberg {
namespace {

using NamedTransform = std::pair<std::string_view, Transform>;
constexpr NamedTransform kTransforms[] = {
    {"identity", Transform::kIdentity}, {"year", Transform::kYears}, {"month", Transform::kMonths},
    {"day", Transform::kDay},           {"hour", Transform::kHours}, {"bucket", Transform::kBucket},
    {"truncate", Transform::kTruncate}, {"void", Transform::kVoid},
};

std::optional<Transform> TransformNamed(std::string_view name) {
  const auto* const known = std::ranges::find(kTransforms, name, &NamedTransform::first);
  return known == std::end(kTransforms) ? std::nullopt : std::optional(known->second);
}

SpecField ReadField(const Json& stored, const FieldFinder& finder) {
  const Json& sources = Member(stored, "source-ids");
  SpecField field{.id = stored.at("field-id"),
                  .name = stored.at("name"),
                  .source_id = sources.size() == 1 ? sources[0].get<int>() : MemberOr(stored, "source-id", -1),
                  .transform_name = stored.at("transform")};
  const std::string_view text = field.transform_name;
  const size_t bracket = text.find('[');
  const auto transform = TransformNamed(text.substr(0, bracket));
  if (bracket != std::string_view::npos)
    field.width = static_cast<int>(ParseInteger(text.substr(bracket + 1, text.size() - bracket - 2)).value_or(0));
  const auto source = finder.Find(field.source_id);
  if (!transform || (!source && transform != Transform::kVoid)) return field;
  if ((transform == Transform::kBucket || transform == Transform::kTruncate) && field.width <= 0) return field;
  field.source_type = source ? TypeAtEnd(*source) : Type{TypeKind::kInt32};
  if (const auto type = ResultType(*transform, field.source_type)) {
    field.transform = transform;
    field.type = *type;
  }
  return field;
}

bool HasPath(const Schema& schema, const std::string& name) {
  return !FindPath(schema, name).empty() || schema.Named(name);
}

}  // namespace

std::string SpecField::Text(const Scalar& value) const {
  const auto count = [&] { return static_cast<int64_t>(std::get<Int128>(value)); };
  if (transform == Transform::kYears) return std::to_string(1970 + count());
  if (transform == Transform::kMonths)
    return fmt::format("{}-{:02}", 1970 + FloorDiv(count(), 12), FloorMod(count(), 12) + 1);
  if (transform == Transform::kHours)
    return fmt::format("{}-{:02}", FormatDate(FloorDiv(count(), 24)), FloorMod(count(), 24));
  return ScalarText(value, type);
}

bool SpecField::MayHold(const Filter& test, const ValueRange& range) const {
  using Op = Filter::Op;
  if (!transform || transform == Transform::kVoid) return true;
  if (test.op == Op::kIn && transform != Transform::kIdentity) {
    constexpr size_t kValuesTriedMax = 4096;
    const std::vector<Scalar>& values = *test.among;
    const auto may_hold = [&](Op op, const Scalar& value) { return MayHold({.op = op, .value = value}, range); };
    return may_hold(Op::kAtLeast, values.front()) && may_hold(Op::kAtMost, values.back()) &&
           (values.size() > kValuesTriedMax ||
            std::ranges::any_of(values, [&](const Scalar& value) { return may_hold(Op::kEqual, value); }));
  }
  if (transform == Transform::kIdentity || IsNull(test.value)) return test.MayHoldIn(range);
  if (test.op == Op::kNotEqual || (transform == Transform::kBucket && test.op != Op::kEqual))
    return range.may_have_values;
  // Old writers rounded times before 1970 up, and truncating the least integers overflows.
  const auto is_negative = [](const Scalar& value) { return value.index() == 1 && std::get<Int128>(value) < 0; };
  Filter projected{.op = test.op, .value = ApplyTransform(*transform, width, source_type, test.value)};
  if (source_type.is_temporal() && transform != Transform::kBucket && is_negative(test.value)) return true;
  if (source_type.is_number() && is_negative(test.value) && transform == Transform::kTruncate &&
      std::get<Int128>(projected.value) < (source_type.kind == TypeKind::kInt32 ? INT32_MIN : INT64_MIN)) {
    return true;
  }
  if (test.op == Op::kBelow || test.op == Op::kAtMost) {
    // Such an overflow wraps round to the greatest values.
    const Int128 greatest = source_type.kind == TypeKind::kInt32 ? INT32_MAX : INT64_MAX;
    if (transform == Transform::kTruncate && source_type.is_integer() && range.max > Scalar(greatest - width))
      return true;
    projected.op = Op::kAtMost;
  }
  if (test.op == Op::kAbove) projected.op = Op::kAtLeast;
  return projected.MayHoldIn(range);
}

bool PartitionSpec::is_unpartitioned() const {
  return std::ranges::all_of(fields, [](const SpecField& field) { return field.transform_name == "void"; });
}

FieldFinder::FieldFinder(const Metadata& metadata, Schema in_use) : schemas_{std::move(in_use)} {
  std::map<size_t, std::string> unreadable;
  for (const Json& schema : metadata.json().at("schemas") | std::views::reverse)
    schemas_.push_back(SchemaForReading(schema, unreadable));
}

std::optional<Field> FieldFinder::Find(int id) const {
  for (const Schema& schema : schemas_) {
    if (auto path = PathToField(schema, id)) return path;
  }
  return std::nullopt;
}

PartitionSpec ReadSpec(const Json& stored, const FieldFinder& finder) {
  PartitionSpec spec{.id = stored.at("spec-id")};
  for (const Json& field : stored.at("fields")) spec.fields.push_back(ReadField(field, finder));
  return spec;
}

Json NewSpecFields(const std::vector<PartitionField>& partition_by, const Schema& schema) {
  Json fields = Json::array();
  for (const PartitionField& wanted : partition_by) {
    const std::vector<size_t> path = wanted.SourceIn(schema);
    const Field& source = FieldAt(schema, path);
    const std::string_view kind = wanted.TransformName();
    if (!ResultType(TransformNamed(kind).value_or(Transform::kVoid), source.type))
      throw Error(ErrorKind::kConfig, "cannot partition by {}({}): the column is a date", kind, wanted.column);
    std::string name = schema.fields[path[0]].name;
    for (auto end = path.begin() + 1; end != path.end();) name += "." + FieldAt(schema, {path.begin(), ++end}).name;
    // Only an identity field may share a column's name.
    const bool is_identity = wanted.transform == Transform::kIdentity;
    if (!is_identity) name += fmt::format("_{}", kind == "truncate" ? "trunc" : kind);
    const std::string transform = wanted.width > 0 ? fmt::format("{}[{}]", kind, wanted.width) : std::string(kind);
    for (const Json& other : fields) {
      const auto is_of_time = [](std::string_view text) { return text != "identity" && !text.contains('['); };
      const std::string others = other["transform"];
      if (other["source-id"] == source.id && (others == transform || (is_of_time(others) && is_of_time(transform)))) {
        throw Error(ErrorKind::kConfig,
                    "`partition_by` has both {} and {} of '{}', and Iceberg takes one; the finer serves for both",
                    others, transform, wanted.column);
      }
    }
    const auto is_taken = [&](const std::string& candidate) {
      return (!is_identity && HasPath(schema, candidate)) ||
             std::ranges::any_of(fields, [&](const Json& other) { return other["name"] == candidate; });
    };
    std::string free = name;
    for (int suffix = 2; is_taken(free); ++suffix) free = fmt::format("{}_{}", name, suffix);
    fields.push_back({{"source-id", source.id},
                      {"field-id", kFirstPartitionId + fields.size()},
                      {"name", free},
                      {"transform", transform}});
  }
  return fields;
}

}  // namespace lakefeed::iceberg
