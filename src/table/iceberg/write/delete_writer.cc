#include "table/iceberg/write/delete_writer.h"

#include "base/json.h"
#include "base/version.h"
#include "format/column_builder.h"
#include "format/parquet/parquet_writer.h"
#include "table/iceberg/read/delete_index.h"

namespace lakefeed::iceberg {
namespace {

constexpr int kRowPositionId = 2147483645;
constexpr int64_t kPositionsAtOnce = 8192;

std::string EncodePositions(const RowsToDelete& deletes) {
  const Schema schema = PositionDeleteSchema();
  std::string bytes;
  ParquetWriter writer(schema, {}, [&](std::string_view more) { bytes += more; });
  const Array paths =
      Repeat(schema.fields[0].type, deletes.data.path, std::min(kPositionsAtOnce, deletes.rows->count()));
  ColumnBuilder positions(schema.fields[1]);
  const auto flush = [&] {
    const int64_t count = positions.length;
    if (count > 0) writer.Append(MakeBatch({Slice(paths, 0, count), positions.Take()}, count), 0, count);
  };
  deletes.rows->Visit(0, UINT64_MAX, [&](uint64_t row) {
    positions.Add(static_cast<int64_t>(row));
    if (positions.length == kPositionsAtOnce) flush();
  });
  flush();
  writer.Finish();
  return bytes;
}

void WritePuffin(const std::vector<RowsToDelete>& deletes, const std::string& path, FileAccess& access,
                 std::vector<ManifestEntry>& entries) {
  std::string bytes(kPuffinMagic);
  Json blobs = Json::array();
  for (size_t i = 0; i < entries.size(); ++i) {
    const int64_t offset = std::ssize(bytes);
    bytes += deletes[i].rows->ToFramedVector();
    entries[i].vector_offset = offset;
    entries[i].vector_bytes = std::ssize(bytes) - offset;
    blobs.push_back(
        {{"type", "deletion-vector-v1"},
         {"fields", Json::array({kRowPositionId})},
         {"snapshot-id", -1},
         {"sequence-number", -1},
         {"offset", offset},
         {"length", std::ssize(bytes) - offset},
         {"properties",
          {{"referenced-data-file", deletes[i].data.path}, {"cardinality", std::to_string(entries[i].rows)}}}});
  }
  bytes += PuffinFooter({{"blobs", blobs}, {"properties", {{"created-by", fmt::format("lakefeed {}", kVersion)}}}});
  access.Write(path, bytes);
  for (ManifestEntry& entry : entries)
    std::tie(entry.path, entry.format, entry.bytes) = std::tuple(path, "PUFFIN", std::ssize(bytes));
}

}  // namespace

std::string PuffinFooter(const Json& description) {
  const std::string text = DumpJson(description);
  const std::array<uint32_t, 2> length_and_flags = {static_cast<uint32_t>(text.size()), 0};
  const std::string_view tail(reinterpret_cast<const char*>(length_and_flags.data()), sizeof(length_and_flags));
  return fmt::format("{0}{1}{2}{0}", kPuffinMagic, text, tail);
}

std::vector<ManifestEntry> WriteDeletes(const std::vector<RowsToDelete>& deletes, int format_version,
                                        const std::string& prefix, FileAccess& access) {
  std::vector<ManifestEntry> entries;
  entries.reserve(deletes.size());
  for (const auto& [data, rows] : deletes) {
    entries.push_back({.content = ManifestEntry::kPositionDeletes,
                       .partition = data.partition,
                       .rows = rows->count(),
                       .referenced_file = data.path});
  }
  if (format_version > 2) {
    if (!entries.empty()) WritePuffin(deletes, prefix + "deletes.puffin", access, entries);
    return entries;
  }
  ParallelFor(entries.size(), kRequestConcurrency, [&](size_t i) {
    ManifestEntry& entry = entries[i];
    const std::string bytes = EncodePositions(deletes[i]);
    entry.path = fmt::format("{}{:05}-deletes.parquet", prefix, i);
    entry.bytes = std::ssize(bytes);
    // Older readers tell from these bounds that the deletes apply to a single data file.
    entry.metrics[kFilePathId] = {.lower = entry.referenced_file, .upper = entry.referenced_file};
    access.Write(entry.path, bytes);
  });
  return entries;
}

}  // namespace lakefeed::iceberg
