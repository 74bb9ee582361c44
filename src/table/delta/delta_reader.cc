#include "table/delta/delta_reader.h"

#include <algorithm>

#include "base/text.h"
#include "format/convert.h"
#include "table/delta/deletion_vector.h"
#include "table/delta/delta_schema.h"
#include "table/delta/file_stats.h"
#include "table/delta/protocol.h"

namespace lakefeed::delta {
namespace {

// Turns a stored schema into the scan's. Where the table has no column ids, they are made up.
class SchemaReader {
 public:
  explicit SchemaReader(const Snapshot& snapshot)
      : maps_columns_(ReadersMapColumns(snapshot)),
        maps_by_id_(maps_columns_ && EqualsIgnoringCase(snapshot.Property(kMappingModeProperty).value_or(""), "id")) {}

  void Read(const Json& stored, TableSnapshot& snapshot) {
    snapshot.naming = {.uses_file_ids = maps_by_id_, .ignores_case = true};
    for (const Json& column : stored.at("fields")) {
      lacking_.clear();
      Field& field = snapshot.schema.fields.emplace_back(ReadField(column, snapshot.naming.root.fields.emplace_back()));
      if (lacking_.empty()) continue;
      field.type = {TypeKind::kBinary};
      snapshot.unreadable[snapshot.schema.fields.size() - 1] = lacking_;
    }
  }

 private:
  Field ReadField(const Json& stored, NameMapping& mapping) {
    const Json& metadata = Member(stored, "metadata");
    Field field{.name = stored.at("name"), .id = maps_by_id_ ? metadata.at(kIdKey).get<int>() : ++last_id_};
    mapping = {field.id, {maps_columns_ ? metadata.at(kPhysicalNameKey).get<std::string>() : field.name}};
    field.type = ReadType(stored.at("type"), mapping);
    for (const Json& change : Member(metadata, "delta.typeChanges")) {
      if (!IsWidening(change.at("fromType"), change.at("toType"))) {
        lacking_ = fmt::format("a change of type from {} to {} (the Delta feature typeWidening)",
                               DumpJson(change["fromType"]), DumpJson(change["toType"]));
      }
    }
    return field;
  }

  Type ReadType(const Json& stored, NameMapping& mapping) {
    const std::string name = stored.is_string() ? stored : stored.at("type");
    const auto part = [&](const char* key, const char* mapped_name) {
      return ReadType(stored.at(key), mapping.fields.emplace_back(-1, std::vector<std::string>{mapped_name}));
    };
    if (const auto scalar = ScalarTypeNamed(name)) return *scalar;
    if (name == "array") return Type::List(part("elementType", "element"));
    if (name == "map") {
      Type key = part("keyType", "key");
      return Type::Map(std::move(key), part("valueType", "value"));
    }
    if (name == "udt") return ReadType(stored.at("sqlType"), mapping);
    if (name == "void") return {TypeKind::kInt32};  // it is never stored
    Type type;
    for (const Json& field : Member(stored, "fields"))
      type.fields.push_back(ReadField(field, mapping.fields.emplace_back()));
    if (name == "variant") {
      lacking_ = "the type variant (the Delta feature variantType)";
    } else if (type.fields.empty()) {
      lacking_ = name == "struct" ? "a struct without fields" : fmt::format("the type {}", name);
    }
    return type;
  }

  static bool IsWidening(const std::string& from_name, const std::string& to_name) {
    const Type from = ScalarTypeNamed(from_name).value_or(Type());
    const Type to = ScalarTypeNamed(to_name).value_or(Type());
    if (from.kind == TypeKind::kDate) return to.kind == TypeKind::kTimestampNtz;
    if (from.kind == TypeKind::kFloat) return to.kind == TypeKind::kDouble;
    if (from.kind == TypeKind::kDecimal) return to.kind == TypeKind::kDecimal && to.scale >= from.scale;
    return from.is_integer() && to.is_number() && to.kind > from.kind;
  }

  bool maps_columns_;
  bool maps_by_id_;
  int last_id_ = 0;
  std::string lacking_;
};

// Chooses the files of one version.
class Planner {
 public:
  Planner(DeltaLog log, const TableSnapshot& snapshot)
      : log_(std::move(log)), schema_(snapshot.schema), access_(snapshot.access) {
    for (const NameMapping& column : snapshot.naming.root.fields) stored_names_.push_back(column.names.front());
    for (const Json& name : Member(log_.snapshot().metadata, "partitionColumns")) {
      const auto column = schema_.Match(name.get<std::string>());
      if (!column || schema_.fields[*column].type.is_nested())
        throw DamagedFile("the partition column {} is not a plain column of the schema", DumpJson(name));
      partition_columns_.push_back(*column);
    }
  }

  std::vector<DataFile> operator()(const Filter& filter) const {
    std::vector<DataFile> files;
    access_->Decoding(log_.store().Describe(kLogFolder), [&] {
      log_.VisitFileActions([&](const std::string& name, Json& action) {
        if (name != "add") return;
        if (auto file = Choose(action, filter)) files.push_back(std::move(*file));
      });
    });
    std::ranges::sort(files, {}, &DataFile::path);
    return files;
  }

 private:
  std::optional<DataFile> Choose(const Json& add, const Filter& filter) const {
    DataFile file{.path = PathOf(add.at("path")), .bytes = MemberOr<int64_t>(add, "size", 0)};
    for (const size_t column : partition_columns_)
      file.constants[schema_.fields[column].id] = PartitionValue(Member(add, "partitionValues"), column);
    std::optional<Json> stats;
    const auto may_hold = [&](const Filter& test) {
      const Field& field = schema_.fields[test.column];
      if (const auto value = file.constants.find(field.id); value != file.constants.end())
        return test.MayHoldIn(ValueRange::Only(value->second));
      if (!stats) stats = Json::parse(MemberOr<std::string>(add, "stats", ""), nullptr, false);
      return test.MayHoldIn(RangeInStats(*stats, stored_names_[test.column], field.type));
    };
    if (!filter.MayHold(may_hold)) return std::nullopt;
    if (const Json& vector = Member(add, "deletionVector"); !vector.is_null()) {
      file.deleted_rows = [vector, access = access_, root = log_.store().root()] {
        return ReadDeletionVector(vector, root, *access);
      };
    }
    return file;
  }

  std::string PathOf(const std::string& uri) const {
    const std::string decoded = PercentDecode(uri);
    return IsAbsolute(uri) ? decoded : log_.store().Describe(decoded);
  }

  Scalar PartitionValue(const Json& values, size_t column) const {
    const Json* stored = &Member(values, stored_names_[column]);
    for (const auto& [name, value] : values.items()) {
      if (stored->is_null() && EqualsIgnoringCase(name, stored_names_[column])) stored = &value;
    }
    if (stored->is_null() || *stored == "") return {};
    const std::string text = stored->is_string() ? stored->get<std::string>() : DumpJson(*stored);
    const Field& field = schema_.fields[column];
    const auto value = ParseScalar(text, field.type);
    if (!value) {
      throw DamagedFile("the partition value '{}' of '{}' is not a {}", Excerpt(text), field.name,
                        field.type.ToString());
    }
    return *value;
  }

  DeltaLog log_;
  Schema schema_;
  std::shared_ptr<FileAccess> access_;  // keeps the log's store open
  std::vector<std::string> stored_names_;
  std::vector<size_t> partition_columns_;
};

}  // namespace

std::shared_ptr<const TableSnapshot> ReadSnapshot(const DeltaLog& log, const std::shared_ptr<FileAccess>& access) {
  const auto snapshot = std::make_shared<TableSnapshot>();
  snapshot->access = access;
  access->Decoding(log.store().Describe(kLogFolder), [&] {
    RequireReadable(log.snapshot(), log.store().root().ToString());
    const auto schema = log.snapshot().metadata.at("schemaString").get<std::string>();
    SchemaReader(log.snapshot()).Read(Json::parse(schema), *snapshot);
    snapshot->plan_files = Planner(log, *snapshot);
  });
  return snapshot;
}

}  // namespace lakefeed::delta
