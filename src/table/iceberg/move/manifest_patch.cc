#include "table/iceberg/move/manifest_patch.h"

#include "table/iceberg/avro_layout.h"
#include "table/iceberg/read/delete_index.h"

namespace lakefeed::iceberg {
namespace {

enum PatchedField : int {
  kEntryFileField = 2,
  kPathField = 100,
  kSizeField = 104,
  kColumnSizesField = 108,
  kLowerBoundsField = 125,
  kUpperBoundsField = 128,
  kSplitsField = 132,
  kReferencedField = 143,
  kManifestPathField = 500,
  kManifestLengthField = 501,
};

Slot SlotOf(EntryFile& file, int id) {
  switch (id) {
    case 0: return &file.status;
    case kPathField: return &file.path;
    case 101: return &file.format;
    case 103: return &file.rows;
    case kSizeField: return &file.bytes;
    case 131: return &file.key_metadata;
    case 134: return &file.content;
    case kReferencedField: return &file.referenced_file;
    default: return {};
  }
}

using Bounds = std::vector<std::pair<int64_t, std::string>>;

Bounds ReadBounds(AvroDecoder& in, const AvroType& field) {
  Bounds bounds;
  in.ForEachItem(field, [&](const AvroType& pair) {
    auto& [column, bound] = bounds.emplace_back();
    in.ForEachField(pair, [&](const AvroType& part) {
      ReadSlot(in, part, part.field_name == "key" ? Slot(&column) : Slot(&bound));
    });
  });
  return bounds;
}

void ReadEntryFile(AvroDecoder& in, const AvroType& record, bool with_bounds, EntryFile& file) {
  in.ForEachField(record, [&](const AvroType& field) {
    const int id = field.field_id;
    if (id == kEntryFileField) return ReadEntryFile(in, field, with_bounds, file);
    if (!with_bounds || (id != kLowerBoundsField && id != kUpperBoundsField))
      return ReadSlot(in, field, SlotOf(file, id));
    for (auto& [column, bound] : ReadBounds(in, field)) {
      if (column == kFilePathId) (id == kLowerBoundsField ? file.lower_path : file.upper_path) = std::move(bound);
    }
  });
}

EntryFile ReadEntryFile(AvroDecoder& in, const AvroType& record) {
  AvroDecoder again = in;
  EntryFile file;
  ReadEntryFile(in, record, false, file);
  if (file.path.empty()) throw DamagedFile("an entry has no file_path with its field id");
  if (file.names_paths()) ReadEntryFile(again, record, true, file);
  return file;
}

void CopyValue(AvroDecoder& in, const AvroType& type, AvroEncoder& out) {
  const std::string_view before = in.rest();
  in.Skip(type);
  out.bytes() += before.substr(0, before.size() - in.rest().size());
}

void WriteBounds(AvroEncoder& out, const AvroType& field, Bounds bounds, const std::optional<std::string>& path) {
  std::erase_if(bounds, [](const auto& bound) { return bound.first == kFilePathId; });
  if (path) bounds.emplace_back(kFilePathId, *path);
  auto next = bounds.begin();
  out.WriteArray(field, bounds.size(), [&](const AvroType& pair) {
    for (const AvroType& part : pair.parts)
      WriteSlot(out, part, part.field_name == "key" ? Slot(&next->first) : Slot(&next->second));
    ++next;
  });
}

void PatchFields(AvroDecoder& in, const AvroType& record, EntryFile& file, AvroEncoder& out) {
  out.Branch(record, false);
  in.ForEachField(record, [&](const AvroType& field) {
    const int id = field.field_id;
    if (id == kEntryFileField) {
      PatchFields(in, field, file, out);
    } else if (id == kPathField || id == kSizeField || id == kReferencedField) {
      in.Skip(field);
      WriteSlot(out, field, SlotOf(file, id));
    } else if (file.names_paths() && (id == kLowerBoundsField || id == kUpperBoundsField)) {
      WriteBounds(out, field, ReadBounds(in, field), id == kLowerBoundsField ? file.lower_path : file.upper_path);
    } else if (file.has_new_layout && (id == kColumnSizesField || id == kSplitsField)) {
      in.Skip(field);
      out.WriteArray(field, 0, nullptr);
    } else {
      CopyValue(in, field, out);
    }
  });
}

std::string PatchRecords(std::string_view bytes,
                         const std::function<void(AvroDecoder&, const AvroType&, AvroEncoder&)>& patch) {
  const AvroReader reader(bytes);
  AvroHeader header = reader.header();
  header.erase("avro.codec");
  AvroWriter writer(reader.header().at("avro.schema"), std::move(header));
  reader.ForEachRecord([&](AvroDecoder& in) { patch(in, reader.schema(), writer.NextRecord()); });
  return writer.Finish();
}

}  // namespace

void VisitEntryFiles(std::string_view manifest, const std::function<void(const EntryFile&)>& visit) {
  const AvroReader reader(manifest);
  reader.ForEachRecord([&](AvroDecoder& in) { visit(ReadEntryFile(in, reader.schema())); });
}

std::string PatchManifest(std::string_view manifest, const std::function<void(EntryFile&)>& change) {
  return PatchRecords(manifest, [&](AvroDecoder& in, const AvroType& record, AvroEncoder& out) {
    AvroDecoder ahead = in;
    EntryFile file = ReadEntryFile(ahead, record);
    change(file);
    PatchFields(in, record, file, out);
  });
}

std::string PatchManifestList(std::string_view list, const std::function<void(std::string&, int64_t&)>& change) {
  return PatchRecords(list, [&](AvroDecoder& in, const AvroType& record, AvroEncoder& out) {
    std::string path;
    int64_t bytes = 0;
    const auto slot_of = [&](const AvroType& field) {
      return field.field_id == kManifestPathField ? Slot(&path)
                                                  : (field.field_id == kManifestLengthField ? Slot(&bytes) : Slot());
    };
    AvroDecoder ahead = in;
    ahead.ForEachField(record, [&](const AvroType& field) { ReadSlot(ahead, field, slot_of(field)); });
    change(path, bytes);
    in.ForEachField(record, [&](const AvroType& field) {
      if (slot_of(field).index() == 0) return CopyValue(in, field, out);
      in.Skip(field);
      WriteSlot(out, field, slot_of(field));
    });
  });
}

}  // namespace lakefeed::iceberg
