#include "table/delta/read/delta_reader.h"

#include <algorithm>

#include "base/calendar.h"
#include "base/checksum.h"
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

}  // namespace

// Read from the text, since parsing all statistics would cost more than the rest of the action.
int64_t RowCountOf(const Json& action) {
  constexpr std::string_view kStart = R"({"numRecords":)";
  const std::string stats = MemberOr<std::string>(action, "stats", "");
  if (!stats.starts_with(kStart)) return -1;
  return ParseInteger(Trim(stats.substr(kStart.size(), stats.find_first_of(",}") - kStart.size()))).value_or(-1);
}

FileMaker::FileMaker(const DeltaLog& log, std::shared_ptr<FileAccess> access)
    : empty_log_(log.store()), version_(log.snapshot().version), shape_{.access = std::move(access)} {
  shape_.access->Decoding(empty_log_.store().Describe(kLogFolder), [&] {
    RequireReadable(log.snapshot(), empty_log_.store().root().ToString());
    const auto schema = log.snapshot().metadata.at("schemaString").get<std::string>();
    SchemaReader(log.snapshot()).Read(ParseSchemaText(schema), shape_);
    for (const NameMapping& column : shape_.naming.root.fields) stored_names_.push_back(column.names.front());
    for (const Field& column : RowTrackingColumns(log.snapshot()))
      shape_.naming.root.fields.push_back({column.id, {column.name}});
    for (const Json& name : Member(log.snapshot().metadata, "partitionColumns")) {
      const auto column = shape_.schema.Match(name.get<std::string>());
      if (!column || shape_.schema.fields[*column].type.is_nested())
        throw DamagedFile("the partition column {} is not a plain column of the schema", DumpJson(name));
      partition_columns_.push_back(*column);
    }
  });
}

DataFile FileMaker::Of(const Json& action, bool is_earlier) const {
  DataFile file{
      .path = empty_log_.PathOf(action), .bytes = MemberOr<int64_t>(action, "size", 0), .rows = RowCountOf(action)};
  const Json& values = Member(action, "partitionValues");
  const auto take = [&](size_t column) {
    const Json* const stored = StoredValue(values, column);
    if (stored != nullptr || !is_earlier)
      file.constants[shape_.schema.fields[column].id] = stored == nullptr ? Scalar() : PartitionValue(*stored, column);
  };
  if (!is_earlier) std::ranges::for_each(partition_columns_, take);
  for (size_t column = 0; is_earlier && !values.empty() && column < stored_names_.size(); ++column) take(column);
  if (!Member(action, "baseRowId").is_null()) {
    file.first_row_id = action["baseRowId"].get<int64_t>();
    file.sequence = MemberOr<int64_t>(action, "defaultRowCommitVersion", 0);
  }
  file.added_ms = MemberOr<int64_t>(action, "modificationTime", 0);
  for (const auto& [id, value] : file.constants) AppendKey(file.partition, value);
  // A time without an offset is in its writer's zone, which the log does not record. It reads as UTC here, but other
  // engines may read it otherwise, so it must stay as it is spelt.
  const auto lacks_offset = [&](size_t column) {
    const Json* const stored = StoredValue(values, column);
    if (!shape_.schema.fields[column].type.is_zoned() || stored == nullptr || !stored->is_string()) return false;
    const auto time = ParseIsoTime(stored->get<std::string>());
    return time && time->form != ParsedTime::Form::kZoned;
  };
  if (std::ranges::any_of(partition_columns_, lacks_offset)) file.partition += file.stated_partition = DumpJson(values);
  if (const Json& vector = Member(action, "deletionVector"); !vector.is_null()) {
    file.deleted_count = MemberOr<int64_t>(vector, "cardinality", 0);
    file.deletes_id = Hash64(DumpJson({Member(vector, "pathOrInlineDv"), Member(vector, "offset")}));
    file.deleted_rows = [vector, access = shape_.access, root = empty_log_.store().root()] {
      return ReadDeletionVector(vector, root, *access);
    };
  }
  return file;
}

std::vector<DataFile> FileMaker::Live(const DeltaLog& log, const Filter& filter) const {
  std::vector<DataFile> files;
  const auto consider = [&](const std::string& name, Json& add) {
    if (name != "add") return;
    DataFile file = Of(add, log.snapshot().version < version_);
    std::optional<Json> stats;
    const auto may_hold = [&](const Filter& test) {
      const Field& field = shape_.schema.fields[test.column];
      if (const auto value = file.constants.find(field.id); value != file.constants.end())
        return test.MayHoldIn(ValueRange::Only(value->second));
      if (!stats) stats = TryParseJson(MemberOr<std::string>(add, "stats", ""));
      return test.MayHoldIn(RangeInStats(*stats, stored_names_[test.column], field.type));
    };
    if (filter.MayHold(may_hold)) files.push_back(std::move(file));
  };
  shape_.access->Decoding(empty_log_.store().Describe(kLogFolder), [&] { log.VisitFileActions(consider); });
  std::ranges::sort(files, {}, &DataFile::path);
  return files;
}

const Json* FileMaker::StoredValue(const Json& values, size_t column) const {
  if (const auto exact = values.find(stored_names_[column]); exact != values.end()) return &*exact;
  for (const auto& [name, value] : values.items()) {
    if (EqualsIgnoringCase(name, stored_names_[column])) return &value;
  }
  return nullptr;
}

Scalar FileMaker::PartitionValue(const Json& stored, size_t column) const {
  if (stored.is_null() || stored == "") return {};
  const std::string text = stored.is_string() ? stored.get<std::string>() : DumpJson(stored);
  const Field& field = shape_.schema.fields[column];
  const auto value = field.type.is_nested() ? std::nullopt : ParseScalar(text, field.type);
  if (!value)
    throw DamagedFile("the partition value '{}' of '{}' is not a {}", Excerpt(text), field.name, field.type.ToString());
  return *value;
}

std::shared_ptr<const TableSnapshot> ReadSnapshot(const DeltaLog& log, const std::shared_ptr<FileAccess>& access) {
  const FileMaker files(log, access);
  const auto snapshot = std::make_shared<TableSnapshot>(files.shape());
  snapshot->plan_files = [files, log](const Filter& filter) {
    DeltaLog own = log;
    std::vector<DataFile> live;
    own.Patiently([&] { live = files.Live(own, filter); });
    return live;
  };
  return snapshot;
}

}  // namespace lakefeed::delta
