#include "table/iceberg/manifest_list.h"

#include "format/avro/avro_file.h"
#include "table/iceberg/avro_layout.h"

namespace lakefeed::iceberg {
namespace {

constexpr int kPartitionsId = 507;

Slot SlotOf(ManifestFile& manifest, int id) {
  switch (id) {
    case 500: return &manifest.path;
    case 501: return &manifest.bytes;
    case 502: return &manifest.spec_id;
    case 503: return &manifest.snapshot_id;
    case 504: return &manifest.added_files;
    case 505: return &manifest.existing_files;
    case 506: return &manifest.deleted_files;
    case 512: return &manifest.added_rows;
    case 513: return &manifest.existing_rows;
    case 514: return &manifest.deleted_rows;
    case 515: return &manifest.sequence;
    case 516: return &manifest.min_sequence;
    case 517: return &manifest.holds_deletes;
    case 519: return &manifest.key_metadata;
    case 520: return &manifest.first_row_id;
    default: return {};
  }
}

Slot SlotOf(PartitionSummary& summary, int id) {
  switch (id) {
    case 509: return &summary.has_null;
    case 518: return &summary.has_nan;
    case 510: return &summary.lower;
    case 511: return &summary.upper;
    default: return {};
  }
}

Json ListSchema(int format_version) {
  const auto count = format_version == 1 ? OptionalField : RequiredField;
  Json fields = {RequiredField(500, "manifest_path", "string"), RequiredField(501, "manifest_length", "long"),
                 RequiredField(502, "partition_spec_id", "int")};
  if (format_version > 1) {
    fields.push_back(RequiredField(517, "content", "int"));
    fields.push_back(RequiredField(515, "sequence_number", "long"));
    fields.push_back(RequiredField(516, "min_sequence_number", "long"));
  }
  const Json summary =
      RecordOf("r508", {RequiredField(509, "contains_null", "boolean"), OptionalField(518, "contains_nan", "boolean"),
                        OptionalField(510, "lower_bound", "bytes"), OptionalField(511, "upper_bound", "bytes")});
  for (Json field : {count(503, "added_snapshot_id", "long"), count(504, "added_files_count", "int"),
                     count(505, "existing_files_count", "int"), count(506, "deleted_files_count", "int"),
                     count(512, "added_rows_count", "long"), count(513, "existing_rows_count", "long"),
                     count(514, "deleted_rows_count", "long"),
                     OptionalField(kPartitionsId, "partitions", ArrayOfItems(508, summary)),
                     OptionalField(519, "key_metadata", "bytes")}) {
    fields.push_back(std::move(field));
  }
  if (format_version > 2) fields.push_back(OptionalField(520, "first_row_id", "long"));
  return RecordOf("manifest_file", std::move(fields));
}

ManifestFile ReadRow(AvroDecoder& decoder, const AvroType& schema) {
  ManifestFile manifest;
  decoder.ForEachField(schema, [&](const AvroType& field) {
    if (field.field_id != kPartitionsId) return ReadSlot(decoder, field, SlotOf(manifest, field.field_id));
    decoder.ForEachItem(field, [&](const AvroType& item) {
      PartitionSummary& summary = manifest.partitions.emplace_back();
      decoder.ForEachField(item,
                           [&](const AvroType& part) { ReadSlot(decoder, part, SlotOf(summary, part.field_id)); });
    });
  });
  if (manifest.path.empty()) throw DamagedFile("it has no manifest_path with its field id");
  return manifest;
}

ManifestFile DescribeUnlisted(const std::string& path, FileAccess& access) {
  const std::string bytes = access.Read(path);
  ManifestFile manifest{.path = path, .bytes = std::ssize(bytes)};
  access.Decoding(path, [&] {
    AvroHeader header = AvroReader(bytes).header();
    manifest.spec_id = ParseInteger(header["partition-spec-id"]).value_or(0);
  });
  return manifest;
}

[[noreturn]] void RefuseEncryption() {
  throw Error(ErrorKind::kConfig, "the table uses Iceberg's encryption, which lakefeed lacks; use another engine");
}

}  // namespace

std::vector<ManifestFile> ReadManifestList(const Json& snapshot, FileAccess& access) {
  if (!Member(snapshot, "key-id").is_null()) RefuseEncryption();
  std::vector<ManifestFile> manifests;
  if (Member(snapshot, "manifest-list").is_null()) {
    for (const Json& path : snapshot.at("manifests")) manifests.push_back(DescribeUnlisted(path, access));
    return manifests;
  }
  const std::string path = snapshot["manifest-list"];
  const std::string bytes = access.Read(path);
  access.Decoding(path, [&] {
    const AvroReader reader(bytes);
    reader.ForEachRecord([&](AvroDecoder& decoder) {
      if (!manifests.emplace_back(ReadRow(decoder, reader.schema())).key_metadata.value_or("").empty())
        RefuseEncryption();
    });
  });
  return manifests;
}

std::string EncodeManifestList(std::vector<ManifestFile> manifests, const Json& snapshot, int format_version) {
  static const std::array kSchemas = {ListSchema(1), ListSchema(2), ListSchema(3)};
  const Json& schema = kSchemas.at(format_version - 1);
  AvroHeader header = {{"format-version", std::to_string(format_version)},
                       {"parent-snapshot-id", DumpJson(Member(snapshot, "parent-snapshot-id"))}};
  for (const char* key : {"snapshot-id", "sequence-number", "first-row-id"}) {
    if (snapshot.contains(key)) header[key] = DumpJson(snapshot[key]);
  }
  AvroWriter writer(DumpJson(schema), std::move(header));
  const AvroType row = AvroType::Parse(schema);
  for (ManifestFile& manifest : manifests) {
    AvroEncoder& encoder = writer.NextRecord();
    for (const AvroType& field : row.parts) {
      if (field.field_id != kPartitionsId) {
        WriteSlot(encoder, field, SlotOf(manifest, field.field_id));
        continue;
      }
      auto summary = manifest.partitions.begin();
      encoder.WriteArray(field, manifest.partitions.size(), [&](const AvroType& item) {
        for (const AvroType& part : item.parts) WriteSlot(encoder, part, SlotOf(*summary, part.field_id));
        ++summary;
      });
    }
  }
  return writer.Finish();
}

}  // namespace lakefeed::iceberg
