#include "table/iceberg/iceberg_schema.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "format/conform.h"
#include "format/convert.h"

namespace lakefeed::iceberg {
namespace {

// The `doc` of a field that had to be renamed is this, and its incoming name.
constexpr std::string_view kOriginDoc = "Name in the source: ";

using NamedKind = std::pair<std::string_view, TypeKind>;
constexpr NamedKind kTypeNames[] = {
    {"boolean", TypeKind::kBool},
    {"int", TypeKind::kInt32},
    {"long", TypeKind::kInt64},
    {"float", TypeKind::kFloat},
    {"double", TypeKind::kDouble},
    {"string", TypeKind::kString},
    {"binary", TypeKind::kBinary},
    {"uuid", TypeKind::kUuid},
    {"date", TypeKind::kDate},
    {"time", TypeKind::kTime},
    {"timestamp", TypeKind::kTimestampNtz},
    {"timestamptz", TypeKind::kTimestampTz},
    {"timestamp_ns", TypeKind::kTimestampNtzNs},
    {"timestamptz_ns", TypeKind::kTimestampTzNs},
};

// Thrown where a column has something that we lack.
struct Lacking : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class SchemaReader {
 public:
  explicit SchemaReader(bool for_writing) : for_writing_(for_writing) {}

  bool Skips(const Json& field) const { return for_writing_ && field.at("type") == "unknown"; }

  Field ReadField(const Json& stored) const {
    Field field{.name = stored.at("name"),
                .type = ReadType(stored.at("type")),
                .nullable = !MemberOr(stored, "required", false),
                .id = stored.at("id")};
    field.fallback = ReadDefault(Member(stored, for_writing_ ? "write-default" : "initial-default"), field);
    if (const auto doc = MemberOr<std::string>(stored, "doc", ""); for_writing_ && doc.starts_with(kOriginDoc))
      field.origin = doc.substr(kOriginDoc.size());
    return field;
  }

  Type ReadType(const Json& stored) const {
    const std::string name = stored.is_string() ? stored : stored.at("type");
    if (const auto* const known = std::ranges::find(kTypeNames, name, &NamedKind::first); known != std::end(kTypeNames))
      return {known->second};
    if (name.starts_with("decimal(")) return ParseType(name);
    if (name.starts_with("fixed[")) return ParseType(fmt::format("fixed({})", name.substr(6, name.size() - 7)));
    if (name == "unknown" && !for_writing_) return {TypeKind::kInt32};
    const auto part = [&](const std::string& key, bool is_required) {
      return Field{.name = key,
                   .type = ReadType(stored.at(key)),
                   .nullable = !MemberOr(stored, key + "-required", is_required),
                   .id = stored.at(key + "-id")};
    };
    if (name == "list") return {.kind = TypeKind::kList, .fields = {part("element", false)}};
    if (name == "map") return {.kind = TypeKind::kMap, .fields = {part("key", true), part("value", false)}};
    if (name != "struct") throw Lacking(fmt::format("the Iceberg type {}", name));
    Type type;
    for (const Json& field : stored.at("fields")) {
      if (!Skips(field)) type.fields.push_back(ReadField(field));
    }
    if (type.fields.empty()) throw Lacking("a struct without fields");
    return type;
  }

 private:
  static Scalar ReadDefault(const Json& stored, const Field& field) {
    if (stored.is_null()) return {};
    if (field.type.kind == TypeKind::kStruct && stored == Json::object()) return Int128{1};
    if (field.type.is_nested()) throw Lacking("a default value of a nested type");
    std::optional<std::string> text = stored.is_string() ? stored.get<std::string>() : DumpJson(stored);
    if (field.type.kind == TypeKind::kBinary || field.type.kind == TypeKind::kFixed) text = HexDecode(*text);
    const auto value = text ? ParseScalar(*text, field.type) : std::nullopt;
    if (!value) throw Lacking(fmt::format("the default {} for a {}", Excerpt(DumpJson(stored)), field.type.ToString()));
    return *value;
  }

  bool for_writing_;
};

// Iceberg knows each field by its dotted path, which must be unique, in any case.
void CollectPaths(const Json& stored, const std::string& prefix, std::set<std::string>& paths) {
  for (const Json& field : Member(stored, "fields")) {
    const std::string path = prefix + FoldCase(field.at("name").get<std::string>());
    paths.insert(path);
    CollectPaths(field.at("type"), path + ".", paths);
  }
  for (const char* part : {"element", "key", "value"}) {
    if (!stored.contains(part)) continue;
    paths.insert(prefix + part);
    CollectPaths(stored[part], prefix + part + ".", paths);
  }
}

class Grower {
 public:
  Grower(const Json& stored, int format_version, std::set<std::string> reserved, int& last_id)
      : format_version_(format_version), last_id_(last_id), paths_(std::move(reserved)) {
    CollectPaths(stored, "", paths_);
  }

  void GrowStruct(Json& stored, const Type& incoming, const std::string& prefix) {
    Json& fields = stored["fields"];
    const Type known =
        prefix.empty() || fields.empty() ? SchemaForWriting(stored) : SchemaReader(true).ReadType(stored);
    // Names that can stay are claimed first, so that a renamed column never displaces one.
    std::vector<std::pair<const Field*, bool>> added;
    for (const Field& field : incoming.fields) {
      if (const auto match = known.Match(field.name, &field - incoming.fields.data())) {
        const Field& ours = known.fields[*match];
        Grow(std::ranges::find(fields, ours.id, [](const Json& each) { return each["id"].get<int>(); })->at("type"),
             field.type, prefix + ours.name);
      } else if (!GiveTypeToUnknown(fields, field, prefix)) {
        added.emplace_back(&field, !field.name.empty() && Claim(prefix, field.name, field.type));
      }
    }
    for (const auto& [field, keeps_name] : added) {
      std::string name = field->name;
      if (!keeps_name) {
        std::string wanted = name.empty() ? "_" : name;
        std::ranges::replace(wanted, '.', '_');
        name = wanted;
        for (int suffix = 2; !Claim(prefix, name, field->type); ++suffix) name = fmt::format("{}_{}", wanted, suffix);
      }
      Json member = {{"id", ++last_id_}, {"name", name}, {"required", false}};
      member["type"] = NewType(field->type, prefix + name);
      if (!keeps_name) member["doc"] = fmt::format("{}{}", kOriginDoc, field->name);
      fields.push_back(std::move(member));
    }
  }

 private:
  bool GiveTypeToUnknown(Json& fields, const Field& incoming, const std::string& prefix) {
    for (Json& field : fields) {
      const std::string name = field["name"];
      if (field["type"] != "unknown" || incoming.type.is_nested() || !EqualsIgnoringCase(name, incoming.name)) continue;
      field["type"] = NewType(incoming.type, prefix + name);
      return true;
    }
    return false;
  }

  bool Claim(const std::string& prefix, const std::string& name, const Type& type) {
    std::vector<std::string> paths = {FoldCase(prefix + name)};
    if (type.kind != TypeKind::kStruct) {
      for (const Field& part : type.fields) paths.push_back(paths.front() + "." + part.name);
    }
    if (std::ranges::any_of(paths, [&](const std::string& path) { return paths_.contains(path); })) return false;
    paths_.insert_range(paths);
    return true;
  }

  void Grow(Json& stored, const Type& incoming, const std::string& path) {
    const Json& kind = Member(stored, "type");
    if (incoming.kind == TypeKind::kStruct && kind == "struct") {
      GrowStruct(stored, incoming, path + ".");
    } else if ((incoming.kind == TypeKind::kList && kind == "list") ||
               (incoming.kind == TypeKind::kMap && kind == "map")) {
      for (const Field& part : incoming.fields) Grow(stored[part.name], part.type, path + "." + part.name);
    } else if (const Type type = SchemaReader(true).ReadType(stored); !CanConvert(incoming, type)) {
      throw Error(ErrorKind::kConfig,
                  "the column '{}' is {} in the source and {} in the table; give it the table's type in `columns` or "
                  "`column_hints`",
                  path, incoming.ToString(), type.ToString());
    }
  }

  Json NewType(const Type& type, const std::string& path) {
    if (type.kind == TypeKind::kDecimal) return fmt::format("decimal({}, {})", type.precision, type.scale);
    if (type.kind == TypeKind::kFixed) return fmt::format("fixed[{}]", type.precision);
    if (type.kind == TypeKind::kInt8 || type.kind == TypeKind::kInt16) return "int";
    if (!type.is_nested()) {
      const bool is_lacking = type.kind == TypeKind::kJson || (type.is_nanos() && format_version_ < 3);
      return std::ranges::find(kTypeNames, is_lacking ? CommonFormOf(type).kind : type.kind, &NamedKind::second)->first;
    }
    if (type.kind == TypeKind::kStruct) {
      Json stored = {{"type", "struct"}, {"fields", Json::array()}};
      GrowStruct(stored, type, path + ".");
      return stored;
    }
    Json stored = {{"type", type.kind == TypeKind::kList ? "list" : "map"}};
    for (const Field& part : type.fields) {
      stored[part.name + "-id"] = ++last_id_;
      stored[part.name] = NewType(part.type, path + "." + part.name);
      if (part.name != "key") stored[part.name + "-required"] = false;
    }
    return stored;
  }

  int format_version_;
  int& last_id_;
  std::set<std::string> paths_;
};

}  // namespace

Schema SchemaForReading(const Json& stored, std::map<size_t, std::string>& unreadable) {
  Schema schema;
  for (const Json& column : stored.at("fields")) {
    try {
      schema.fields.push_back(SchemaReader(false).ReadField(column));
    } catch (const Lacking& lacking) {
      unreadable[schema.fields.size()] = lacking.what();
      schema.fields.push_back({.name = column.at("name"), .type = {TypeKind::kBinary}, .id = column.at("id")});
    }
  }
  return schema;
}

Schema SchemaForWriting(const Json& stored) {
  const SchemaReader reader(true);
  Schema schema;
  for (const Json& column : stored.at("fields")) {
    try {
      if (!reader.Skips(column)) schema.fields.push_back(reader.ReadField(column));
    } catch (const Lacking& lacking) {
      throw Error(ErrorKind::kConfig,
                  "cannot write to the table: its column {} needs {}, which lakefeed cannot write; change the column, "
                  "or write to another table",
                  DumpJson(column.at("name")), lacking.what());
    }
  }
  return schema;
}

std::optional<Field> PathToField(const Schema& schema, int id) {
  if (schema.kind != TypeKind::kStruct) return std::nullopt;
  for (const Field& field : schema.fields) {
    if (field.id == id) return field.type.is_nested() ? std::nullopt : std::optional(field);
    if (auto below = PathToField(field.type, id)) {
      Field path = field;
      path.type.fields = {std::move(*below)};
      return path;
    }
  }
  return std::nullopt;
}

Type TypeAtEnd(const Field& path) { return path.type.is_nested() ? TypeAtEnd(path.type.fields[0]) : path.type; }

void Accommodate(Json& stored, const Schema& incoming, int format_version, std::set<std::string> reserved,
                 int& last_id) {
  Grower(stored, format_version, std::move(reserved), last_id).GrowStruct(stored, incoming, "");
}

}  // namespace lakefeed::iceberg
