#include "base/json.h"
#include "base/text.h"
#include "format/avro/avro_file.h"
#include "format/avro/avro_json.h"
#include "format/avro/avro_rows.h"
#include "format/json/json_writer.h"
#include "fuzzer.h"
#include "table/delta/deletion_vector.h"
#include "table/delta/log_files.h"
#include "table/history.h"
#include "table/hudi/read/slice_logs.h"
#include "table/named_file.h"
#include "table/table.h"

namespace lakefeed::fuzz {
namespace {

constexpr int64_t kFarFutureMs = 100'000'000'000'000;

// Printing reads every byte that the columns claim to hold.
void PrintRows(AvroRows& rows) {
  const RowBatch batch = rows.Take();
  std::string text;
  for (int64_t row = 0; row < LengthOf(batch); ++row) AppendJson(text, batch, rows.schema(), row);
}

void ReadFiles(const std::vector<DataFile>& files, const FileAccess& access) {
  for (const DataFile& file : files) {
    if (file.deleted_rows) Tolerating([&] { access.Decoding(file.path, file.deleted_rows); });
  }
}

void UseTable(const Location& root, const char* format, int use) {
  const auto table = OpenTable({.path = root, .format = format}, ConfinedRuntime());
  if (table->version() < 0) return;
  switch (use) {
    case 0: return ReadFiles(table->reader().Read("")->plan_files({}), table->access());
    case 1:
      return void(table->reader().History()->After(
          table->reader().History()->Before(table->format().name == "iceberg" ? "" : "0"), {}));
    case 2: return void(table->reader().History()->ReceiptsSince(0));
    case 3: return table->mover().VisitNamedFiles([](const NamedFile&) {});
    case 4: return void(table->maintenance().PlanExpiry(kFarFutureMs, {}));
    default:
      table->markers().MarkerOf("default");
      table->markers().FindUndoneCommit("default", 0);
      table->writer().PlanAppend(table->writer().InputSchema(), {});
  }
}

}  // namespace

void FuzzAvro(std::string_view input) {
  const AvroReader file(input);
  Tolerating([&] { file.ForEachRecord([&](AvroDecoder& in) { ReadAvroAsJson(in, file.schema()); }); });
  AvroRows rows(file.schema(), [](const Field&) { return true; });
  file.ForEachRecord([&](AvroDecoder& in) {
    const std::string_view before = in.rest();
    in.Skip(file.schema());
    rows.Add(before.substr(0, before.size() - in.rest().size()));
  });
  PrintRows(rows);
}

// The first byte chooses what the table is used for, and an empty line parts two commits.
void FuzzDeltaLog(std::string_view input) {
  const int use = TakeChoice(input) % 6;
  const Location root = FreshFolder();
  for (int version = 0; !input.empty() && version < 8; ++version) {
    const size_t end = std::min(input.find("\n\n"), input.size());
    WriteFile(root.Child(fmt::format("_delta_log/{:020}.json", version)), input.substr(0, end));
    input.remove_prefix(std::min(end + 2, input.size()));
  }
  UseTable(root, "delta", use);
}

// The first byte chooses what the table is used for.
void FuzzIcebergMetadata(std::string_view input) {
  const int use = TakeChoice(input) % 6;
  const Location root = FreshFolder();
  WriteFile(root.Child("metadata/v1.metadata.json"), input);
  UseTable(root, "iceberg", use);
}

// The same for the one commit of a table in the first layout, whose commits are JSON.
void FuzzHudiCommit(std::string_view input) {
  const int use = TakeChoice(input) % 6;
  const Location root = FreshFolder();
  WriteFile(root.Child(".hoodie/hoodie.properties"),
            "hoodie.table.name=t\nhoodie.table.version=6\nhoodie.table.type=COPY_ON_WRITE\nhoodie.table.timeline."
            "timezone=UTC\n");
  WriteFile(root.Child(".hoodie/20260101000000000.commit"), input);
  UseTable(root, "hudi", use);
}

// Delta's descriptor of an inline vector, or a count and the vector as Delta and Iceberg store it.
void FuzzDeletionVector(std::string_view input) {
  const uint8_t choice = TakeChoice(input);
  RowSet rows;
  if (choice % 3 == 0) {
    const Location root = FreshFolder();
    FileAccess access({.path = root}, ConfinedRuntime());
    const auto read = [&](const std::string&, Json& add) {
      if (add.contains("deletionVector")) rows = delta::ReadDeletionVector(add["deletionVector"], root, access);
    };
    delta::VisitCommit(fmt::format(R"({{"add":{{"path":"a","deletionVector":{}}}}})", input), "the log",
                       delta::Actions::kOfFiles, read);
  } else {
    const int64_t count = TakeChoice(input) + 256 * int64_t{TakeChoice(input)};
    rows = choice % 3 == 1 ? RowSet::FromVector(input, count) : RowSet::FromFramedVector(input, count);
  }
  if (rows.count() > 100'000) return;
  const RowSet again = RowSet::FromFramedVector(rows.ToFramedVector(), rows.count());
  rows.Visit(0, UINT64_MAX, [&](uint64_t row) { Require(again.Contains(row), "a vector survives being stored"); });
}

void FuzzHudiLog(std::string_view input) {
  for (const hudi::LogBlock& block : hudi::ParseLog(input).blocks) {
    if (block.kind == hudi::LogBlock::kDelete) hudi::ForEachDeletedKey(block, [](const hudi::DeletedKey&) {});
    if (block.kind != hudi::LogBlock::kAvro) continue;
    const AvroType schema = AvroType::Parse(Json::parse(block.Header(hudi::LogBlock::kSchema), nullptr, false));
    AvroRows rows(schema, [](const Field&) { return true; });
    block.ForEachDatum([&](std::string_view datum) { rows.Add(datum); });
    PrintRows(rows);
  }
}

}  // namespace lakefeed::fuzz
