#include "table/iceberg/move/delete_rewriter.h"

#include <map>

#include "base/buffer.h"
#include "base/json.h"
#include "format/arrow_util.h"
#include "format/parquet/parquet_reader.h"
#include "format/parquet/parquet_writer.h"
#include "table/iceberg/read/delete_index.h"
#include "table/iceberg/write/delete_writer.h"

namespace lakefeed::iceberg {
namespace {

// Visits each stretch of rows that name one data file.
void VisitStretches(ParquetReader& reader, size_t column,
                    const std::function<void(const std::string& path, const RowBatch& rows)>& visit) {
  for (int group = 0; group < reader.row_groups(); ++group) {
    reader.Read(group, kMiB, [&](const RowBatch& rows) {
      const Array paths = ChildOf(rows, column);
      if (paths->GetNullCount() > 0) throw DamagedFile("a file_path is null");
      for (int64_t first = 0, end = 0; first < rows->length; first = end) {
        while (end < rows->length && BytesAt(*paths, end) == BytesAt(*paths, first)) ++end;
        visit(std::string(BytesAt(*paths, first)), Slice(rows, first, end - first));
      }
    });
  }
}

}  // namespace

RewrittenDeletes RewritePositions(const FileAccess::OpenFile& file, const PathChange& change) {
  ParquetReader reader(file.reader, file.bytes, {.exact = true});
  const Schema& schema = reader.schema();
  const auto by_id = std::ranges::find(schema.fields, kFilePathId, &Field::id);
  const size_t column =
      by_id != schema.fields.end() ? by_id - schema.fields.begin() : schema.Match("file_path").value_or(SIZE_MAX);
  if (column == SIZE_MAX || schema.fields[column].type.is_nested() || schema.fields[column].type.is_number())
    throw DamagedFile("it lacks the column 'file_path'");

  RewrittenDeletes result;
  std::map<std::string, std::string> new_paths;
  std::map<std::string, size_t> ranks;  // of the new paths, in the order in which the file has them
  VisitStretches(reader, column, [&](const std::string& path, const RowBatch&) {
    if (new_paths.contains(path)) return;
    const std::string& changed = new_paths[path] = change(path);
    result.has_changed |= changed != path;
    ranks.emplace(changed, ranks.size());
  });

  ParquetWriter writer(schema, {}, [&](std::string_view more) { result.bytes += more; });
  // The new paths of files from several roots may sort differently. Each pass over the input writes the longest run of
  // paths that are still in order.
  for (auto first = ranks.begin(), last = first; first != ranks.end(); first = ++last) {
    while (std::next(last) != ranks.end() && std::next(last)->second > last->second) ++last;
    VisitStretches(reader, column, [&](const std::string& path, const RowBatch& rows) {
      const std::string& changed = new_paths.at(path);
      if (changed < first->first || changed > last->first) return;
      std::vector<Array> columns(schema.fields.size());
      for (size_t i = 0; i < columns.size(); ++i)
        columns[i] = i == column ? Repeat(schema.fields[i].type, changed, rows->length) : ChildOf(rows, i);
      writer.Append(MakeBatch(std::move(columns), rows->length), 0, rows->length);
    });
  }
  writer.Finish();
  if (!ranks.empty())
    std::tie(result.lower_path, result.upper_path) = std::tie(ranks.begin()->first, ranks.rbegin()->first);
  return result;
}

RewrittenDeletes RewritePuffin(std::string bytes, const PathChange& change) {
  // Some writers store a vector with nothing around it.
  if (!bytes.starts_with(kPuffinMagic)) return {std::move(bytes)};
  // The footer is the magic, its JSON, that text's length, flags, and the magic again.
  constexpr size_t kTailBytes = 12;
  if (bytes.size() < kTailBytes + 2 * kPuffinMagic.size() || !bytes.ends_with(kPuffinMagic))
    throw DamagedFile("it is cut short");
  const size_t tail = bytes.size() - kTailBytes;
  const auto length = Load<uint32_t>(&bytes[tail]);
  if (length > tail - 2 * kPuffinMagic.size()) throw DamagedFile("it is cut short");
  if ((bytes[tail + 4] & 1) != 0) {
    throw Error(
        ErrorKind::kConfig,
        "the table has deletion vectors in a Puffin file with a compressed footer, which lakefeed lacks; compact "
        "the table, and move it with --current-only");
  }
  Json footer = ParseJson(std::string_view(bytes).substr(tail - length, length));
  RewrittenDeletes result;
  for (Json& blob : footer.at("blobs")) {
    if (!Member(Member(blob, "properties"), "referenced-data-file").is_string()) continue;
    Json& path = blob["properties"]["referenced-data-file"];
    const std::string changed = change(path);
    result.has_changed |= std::exchange(path, changed) != changed;
  }
  bytes.resize(tail - length - kPuffinMagic.size());
  result.bytes = std::move(bytes) + PuffinFooter(footer);
  return result;
}

}  // namespace lakefeed::iceberg
