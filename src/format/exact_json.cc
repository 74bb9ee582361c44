#include "format/exact_json.h"

#include <bit>

#include "base/json.h"
#include "base/text.h"

namespace lakefeed {
namespace {

Json ScalarJson(const Scalar& value) {
  if (const auto* const whole = std::get_if<Int128>(&value))
    return {static_cast<int64_t>(*whole >> 64), static_cast<uint64_t>(*whole)};
  if (const auto* const real = std::get_if<double>(&value)) return std::bit_cast<uint64_t>(*real);
  return IsNull(value) ? Json() : Json(Base64Encode(std::get<std::string>(value)));
}

Scalar ScalarIn(const Json& json) {
  if (json.is_array()) return Int128{json.at(0).get<int64_t>()} << 64 | json.at(1).get<uint64_t>();
  if (json.is_number()) return std::bit_cast<double>(json.get<uint64_t>());
  return json.is_null() ? Scalar() : Scalar(Base64Decode(json.get<std::string>()).value_or(""));
}

// It can only be merged into another, since its members are not indexed.
Shape UnindexedShapeIn(const Json& json) {
  Shape shape;
  shape.seen = json.at(0);
  shape.integer_bits = json.at(1);
  shape.integer_digits = json.at(2);
  shape.fraction_digits = json.at(3);
  shape.objects = json.at(4);
  shape.cells = json.at(5);
  shape.text_cells = json.at(6);
  shape.odd_example = json.at(7);
  shape.text_example = json.at(8);
  for (const Json& member : json.at(9)) {
    shape.members.push_back({.key = member.at(0),
                             .shape = UnindexedShapeIn(member.at(1)),
                             .count = member.at(2),
                             .spellings_clash = member.at(3)});
  }
  for (const Json& part : json.at(10)) shape.element.push_back(UnindexedShapeIn(part));
  for (const Json& part : json.at(11)) shape.entry.push_back(UnindexedShapeIn(part));
  return shape;
}

Json ShapesJson(const std::vector<Shape>& shapes) {
  Json json = Json::array();
  for (const Shape& shape : shapes) json.push_back(ExactJson(shape));
  return json;
}

}  // namespace

Json ExactJson(const Type& type) {
  Json fields = Json::array();
  for (const Field& field : type.fields) {
    fields.push_back({field.name, ExactJson(field.type), field.nullable, field.origin ? Json(*field.origin) : Json(),
                      field.id, field.fixity, field.date_order, ScalarJson(field.fallback), field.takes_epoch});
  }
  return {type.kind, type.precision, type.scale, type.in_millis, std::move(fields)};
}

Type TypeFromExactJson(const Json& json) {
  Type type{.kind = json.at(0), .precision = json.at(1), .scale = json.at(2), .in_millis = json.at(3)};
  for (const Json& field : json.at(4)) {
    type.fields.push_back({.name = field.at(0),
                           .type = TypeFromExactJson(field.at(1)),
                           .nullable = field.at(2),
                           .id = field.at(4),
                           .fixity = field.at(5),
                           .date_order = field.at(6),
                           .fallback = ScalarIn(field.at(7)),
                           .takes_epoch = field.at(8)});
    if (!field[3].is_null()) type.fields.back().origin = field[3].get<std::string>();
  }
  return type;
}

Json ExactJson(const Shape& shape) {
  Json members = Json::array();
  for (const Shape::Member& member : shape.members)
    members.push_back({member.key, ExactJson(member.shape), member.count, member.spellings_clash});
  return {shape.seen,         shape.integer_bits, shape.integer_digits,      shape.fraction_digits,
          shape.objects,      shape.cells,        shape.text_cells,          shape.odd_example,
          shape.text_example, std::move(members), ShapesJson(shape.element), ShapesJson(shape.entry)};
}

Shape ShapeFromExactJson(const Json& json) {
  Shape shape;
  shape.Merge(UnindexedShapeIn(json));
  return shape;
}

}  // namespace lakefeed
