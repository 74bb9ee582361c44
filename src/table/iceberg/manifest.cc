#include "table/iceberg/manifest.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "format/number.h"
#include "table/iceberg/avro_layout.h"
#include "table/iceberg/metadata.h"

namespace lakefeed::iceberg {
namespace {

constexpr int kDataFileId = 2;
constexpr int kPartitionId = 102;

Slot SlotOf(ManifestEntry& entry, int id) {
  switch (id) {
    case 0: return &entry.status;
    case 1: return &entry.snapshot_id;
    case 3: return &entry.sequence;
    case 4: return &entry.file_sequence;
    case 100: return &entry.path;
    case 101: return &entry.format;
    case 103: return &entry.rows;
    case 104: return &entry.bytes;
    case 105: return &entry.block_bytes;
    case 131: return &entry.key_metadata;
    case 134: return &entry.content;
    case 140: return &entry.sort_order_id;
    case 142: return &entry.first_row_id;
    case 143: return &entry.referenced_file;
    case 144: return &entry.vector_offset;
    case 145: return &entry.vector_bytes;
    default: return {};
  }
}

Slot SlotOf(Metric& metric, int id) {
  switch (id) {
    case 108: return &metric.bytes;
    case 109: return &metric.values;
    case 110: return &metric.nulls;
    case 137: return &metric.nans;
    case 125: return &metric.lower;
    case 128: return &metric.upper;
    default: return {};
  }
}

bool IsMetric(int id) {
  Metric any;
  return SlotOf(any, id).index() != 0;
}

std::vector<int64_t>* ListOf(ManifestEntry& entry, int id) {
  return id == 132 ? &entry.split_offsets : (id == 135 ? &entry.equality_ids : nullptr);
}

Scalar AsPartitionValue(Scalar value, const SpecField& field) {
  if (IsNull(value) || !field.transform) return value;
  const Type& type = field.type;
  if (const auto* const bytes = std::get_if<std::string>(&value)) {
    if (type.kind == TypeKind::kDecimal && !bytes->empty() && bytes->size() <= 16) return FromBigEndian(*bytes);
    if (const auto uuid = type.kind == TypeKind::kUuid ? ParseUuid(*bytes) : std::nullopt) return *uuid;
    if (type.is_text() || type.kind == TypeKind::kBinary ||
        (type.fixed_bytes() > 0 && type.fixed_bytes() == std::ssize(*bytes)))
      return value;
  } else if (!type.is_text() && type.kind != TypeKind::kBinary && type.fixed_bytes() == 0 &&
             type.is_real() == std::holds_alternative<double>(value)) {
    return value;
  }
  throw DamagedFile("a value of the partition field '{}' is not a {}", field.name, type.ToString());
}

void ReadPartition(AvroDecoder& decoder, const AvroType& record, const PartitionSpec& spec, ManifestEntry& entry) {
  entry.partition.resize(spec.fields.size());
  size_t position = 0;
  decoder.ForEachField(record, [&](const AvroType& part) {
    const auto by_id = std::ranges::find(spec.fields, part.field_id, &SpecField::id);
    const size_t index = by_id == spec.fields.end() ? position : by_id - spec.fields.begin();
    if (index >= spec.fields.size()) throw DamagedFile("its partition field '{}' is not in its spec", part.field_name);
    entry.partition[index] = AsPartitionValue(decoder.Read(part), spec.fields[index]);
    ++position;
  });
  if (position != spec.fields.size()) throw DamagedFile("it lacks a field of its partition spec");
}

void ReadFields(AvroDecoder& decoder, const AvroType& record, const PartitionSpec& spec, ManifestEntry& entry) {
  decoder.ForEachField(record, [&](const AvroType& field) {
    const int id = field.field_id;
    if (id == kDataFileId) {
      ReadFields(decoder, field, spec, entry);
    } else if (id == kPartitionId) {
      ReadPartition(decoder, field, spec, entry);
    } else if (std::vector<int64_t>* const list = ListOf(entry, id)) {
      decoder.ForEachItem(field, [&](const AvroType& item) { ReadSlot(decoder, item, &list->emplace_back()); });
    } else if (IsMetric(id)) {
      decoder.ForEachItem(field, [&](const AvroType& pair) {
        int64_t column = -1;
        decoder.ForEachField(pair, [&](const AvroType& part) {
          ReadSlot(decoder, part,
                   part.field_name == "key" ? &column : SlotOf(entry.metrics[static_cast<int>(column)], id));
        });
      });
    } else {
      ReadSlot(decoder, field, SlotOf(entry, id));
    }
  });
}

void WriteMetric(AvroEncoder& encoder, const AvroType& field, Metrics& metrics) {
  std::vector<std::pair<int, Slot>> present;
  for (auto& [column, metric] : metrics) {
    const Slot slot = SlotOf(metric, field.field_id);
    const auto* const count = std::get_if<std::optional<int64_t>*>(&slot);
    if (count != nullptr ? (*count)->has_value() : std::get<std::optional<std::string>*>(slot)->has_value())
      present.emplace_back(column, slot);
  }
  auto next = present.begin();
  encoder.WriteArray(field, present.size(), [&](const AvroType& pair) {
    encoder.Long(next->first);
    WriteSlot(encoder, pair.parts[1], next++->second);
  });
}

void WriteFields(AvroEncoder& encoder, const AvroType& record, ManifestEntry& entry) {
  for (const AvroType& field : record.parts) {
    const int id = field.field_id;
    if (id == kDataFileId) {
      WriteFields(encoder, field, entry);
    } else if (id == kPartitionId) {
      for (size_t i = 0; i < field.parts.size(); ++i) encoder.Write(field.parts[i], entry.partition[i]);
    } else if (const std::vector<int64_t>* const list = ListOf(entry, id)) {
      auto next = list->begin();
      encoder.WriteArray(field, list->size(), [&](const AvroType&) { encoder.Long(*next++); });
    } else if (IsMetric(id)) {
      WriteMetric(encoder, field, entry.metrics);
    } else {
      WriteSlot(encoder, field, SlotOf(entry, id));
    }
  }
}

Json AvroTypeOf(const SpecField& field) {
  const Type& type = field.type;
  const auto fixed = [&](int bytes) {
    return Json{{"type", "fixed"}, {"name", fmt::format("fixed_{}", field.id)}, {"size", bytes}};
  };
  Json avro;
  switch (type.kind) {
    case TypeKind::kBool: return "boolean";
    case TypeKind::kInt32: return "int";
    case TypeKind::kInt64: return "long";
    case TypeKind::kFloat: return "float";
    case TypeKind::kDouble: return "double";
    case TypeKind::kString: return "string";
    case TypeKind::kBinary: return "bytes";
    case TypeKind::kFixed: return fixed(type.precision);
    case TypeKind::kDate: return {{"type", "int"}, {"logicalType", "date"}};
    case TypeKind::kTime: return {{"type", "long"}, {"logicalType", "time-micros"}};
    case TypeKind::kUuid:
      avro = fixed(16);
      avro["logicalType"] = "uuid";
      return avro;
    case TypeKind::kDecimal:
      avro = fixed(static_cast<int>(std::ceil((type.precision * std::log2(10.0) + 1) / 8)));
      avro.update({{"logicalType", "decimal"}, {"precision", type.precision}, {"scale", type.scale}});
      return avro;
    default:
      return {{"type", "long"},
              {"logicalType", type.is_nanos() ? "timestamp-nanos" : "timestamp-micros"},
              {"adjust-to-utc", type.is_zoned()}};
  }
}

Json MetricField(int id, const char* name, int key_id, const char* value_type) {
  const Json pair = RecordOf(fmt::format("k{}_v{}", key_id, key_id + 1),
                             {RequiredField(key_id, "key", "int"), RequiredField(key_id + 1, "value", value_type)});
  return OptionalField(id, name, {{"type", "array"}, {"logicalType", "map"}, {"items", pair}});
}

Json EntrySchema(int version, const PartitionSpec& spec) {
  Json partition = Json::array();
  Type names;
  for (const SpecField& field : spec.fields)
    partition.push_back(OptionalField(field.id, names.Add({AvroName(field.name)}).name, AvroTypeOf(field)));
  Json file = Json::array();
  const auto add = [&](bool applies, Json field) {
    if (applies) file.push_back(std::move(field));
  };
  add(version > 1, RequiredField(134, "content", "int"));
  add(true, RequiredField(100, "file_path", "string"));
  add(true, RequiredField(101, "file_format", "string"));
  add(true, RequiredField(kPartitionId, "partition", RecordOf("r102", std::move(partition))));
  add(true, RequiredField(103, "record_count", "long"));
  add(true, RequiredField(104, "file_size_in_bytes", "long"));
  add(version == 1, RequiredField(105, "block_size_in_bytes", "long"));
  add(true, MetricField(108, "column_sizes", 117, "long"));
  add(true, MetricField(109, "value_counts", 119, "long"));
  add(true, MetricField(110, "null_value_counts", 121, "long"));
  add(true, MetricField(137, "nan_value_counts", 138, "long"));
  add(true, MetricField(125, "lower_bounds", 126, "bytes"));
  add(true, MetricField(128, "upper_bounds", 129, "bytes"));
  add(true, OptionalField(131, "key_metadata", "bytes"));
  add(true, OptionalField(132, "split_offsets", ArrayOfItems(133, "long")));
  add(version > 1, OptionalField(135, "equality_ids", ArrayOfItems(136, "int")));
  add(true, OptionalField(140, "sort_order_id", "int"));
  add(version > 2, OptionalField(142, "first_row_id", "long"));
  add(version > 1, OptionalField(143, "referenced_data_file", "string"));
  add(version > 2, OptionalField(144, "content_offset", "long"));
  add(version > 2, OptionalField(145, "content_size_in_bytes", "long"));
  Json entry = {RequiredField(0, "status", "int"),
                (version == 1 ? RequiredField : OptionalField)(1, "snapshot_id", "long")};
  if (version > 1) {
    entry.push_back(OptionalField(3, "sequence_number", "long"));
    entry.push_back(OptionalField(4, "file_sequence_number", "long"));
  }
  entry.push_back(RequiredField(kDataFileId, "data_file", RecordOf("r2", std::move(file))));
  return RecordOf("manifest_entry", std::move(entry));
}

}  // namespace

void ReadManifest(const ManifestFile& manifest, const PartitionSpec& spec, FileAccess& access,
                  const std::function<void(ManifestEntry&)>& visit) {
  const std::string bytes = access.Read(manifest.path);
  std::optional<int64_t> next_row_id = manifest.first_row_id;
  access.Decoding(manifest.path, [&] {
    const AvroReader reader(bytes);
    int64_t entries = 0;
    reader.ForEachRecord([&](AvroDecoder& decoder) {
      ManifestEntry entry;
      ReadFields(decoder, reader.schema(), spec, entry);
      if (entry.path.empty() || entry.status < 0 || entry.status > ManifestEntry::kDeleted)
        throw DamagedFile("an entry has no file_path with its field id, or an unknown status");
      if (!entry.snapshot_id) entry.snapshot_id = manifest.snapshot_id;
      if (!entry.sequence) entry.sequence = manifest.sequence;
      if (!entry.file_sequence && (entry.status == ManifestEntry::kAdded || manifest.sequence == 0))
        entry.file_sequence = manifest.sequence;
      if (next_row_id && !entry.first_row_id && entry.status != ManifestEntry::kDeleted)
        entry.first_row_id = std::exchange(*next_row_id, *next_row_id + entry.rows);
      ++entries;
      visit(entry);
    });
    // A file that was cut between two blocks is still valid Avro, so its size and entry count are checked.
    if (std::ssize(bytes) < manifest.bytes &&
        entries < manifest.added_files.value_or(0) + manifest.existing_files.value_or(0))
      throw DamagedFile("it is cut short");
  });
}

void ManifestTally::Add(const ManifestEntry& entry) {
  ++files_.at(entry.status);
  rows_.at(entry.status) += entry.rows;
  if (entry.status != ManifestEntry::kDeleted)
    min_sequence_ = std::min(min_sequence_, entry.sequence.value_or(INT64_MAX));
  for (size_t i = 0; i < partitions_.size(); ++i) {
    const Scalar& value = entry.partition[i];
    const bool is_nan = std::holds_alternative<double>(value) && std::isnan(std::get<double>(value));
    partitions_[i].nulls += IsNull(value) ? 1 : 0;
    partitions_[i].nans += is_nan ? 1 : 0;
    if (!is_nan) partitions_[i].Widen(value, value);
  }
}

void ManifestTally::Fill(ManifestFile& manifest) const {
  std::tie(manifest.existing_files, manifest.added_files, manifest.deleted_files) = files_;
  std::tie(manifest.existing_rows, manifest.added_rows, manifest.deleted_rows) = rows_;
  manifest.min_sequence = std::min(manifest.min_sequence, min_sequence_);
  manifest.partitions.clear();
  for (size_t i = 0; i < partitions_.size(); ++i) {
    const SpecField& field = spec_.fields[i];
    const ColumnStats& values = partitions_[i];
    // Engines disagree on the order of UUIDs and of NaN, and take a summary without bounds for all nulls.
    if (!field.transform || field.type.kind == TypeKind::kUuid || values.nans > 0) return manifest.partitions.clear();
    PartitionSummary& summary = manifest.partitions.emplace_back(values.nulls > 0 ? 1 : 0, 0);
    if (IsNull(values.min)) continue;
    summary.lower = EncodeBound(values.min, field.type, false);
    summary.upper = EncodeBound(values.max, field.type, true);
  }
}

ManifestLayout::ManifestLayout(const Metadata& metadata, PartitionSpec spec, bool holds_deletes)
    : spec_(std::move(spec)),
      header_{{"schema", DumpJson(metadata.CurrentSchema())},
              {"schema-id", DumpJson(metadata.json().at("current-schema-id"))},
              {"partition-spec", DumpJson(metadata.SpecWithId(spec_.id).at("fields"))},
              {"partition-spec-id", std::to_string(spec_.id)},
              {"format-version", std::to_string(metadata.format_version())},
              {"content", holds_deletes ? "deletes" : "data"}} {
  const Json schema = EntrySchema(metadata.format_version(), spec_);
  schema_text_ = DumpJson(schema);
  schema_ = AvroType::Parse(schema);
}

void ManifestLayout::Encode(ManifestEntry& entry, AvroEncoder& encoder) const { WriteFields(encoder, schema_, entry); }

ManifestEntry ManifestLayout::Decode(std::string_view record) const {
  AvroDecoder decoder(record);
  ManifestEntry entry;
  ReadFields(decoder, schema_, spec_, entry);
  return entry;
}

}  // namespace lakefeed::iceberg
