#include "cli/result_writer.h"

#include <cstdio>

#include "base/text.h"
#include "format/csv/csv_writer.h"
#include "format/json/json_writer.h"
#include "format/parquet/parquet_writer.h"

namespace lakefeed::cli {
namespace {

class FormatWriter final : public ResultWriter {
 public:
  FormatWriter(Schema schema, ResultFormat format, std::unique_ptr<Upload> upload)
      : schema_(std::move(schema)), format_(format), upload_(std::move(upload)) {
    if (format == ResultFormat::kCsv) AppendCsvHeader(text_, schema_);
    if (format == ResultFormat::kParquet)
      parquet_.emplace(schema_, PageCodec(), [this](std::string_view bytes) { Put(bytes); });
  }

  void Write(const RowBatch& rows) override {
    if (parquet_) return parquet_->Append(rows, 0, LengthOf(rows));
    if (format_ == ResultFormat::kCsv) AppendCsvRows(text_, rows, schema_);
    for (int64_t row = 0; format_ == ResultFormat::kJson && row < LengthOf(rows); ++row) {
      AppendStrictJson(text_, rows, schema_, row);
      text_ += '\n';
    }
    Put(text_);
    text_.clear();
  }

  void Finish() override {
    if (parquet_) parquet_->Finish();
    Put(text_);
    if (upload_) upload_->Finish();
  }

 private:
  void Put(std::string_view bytes) {
    if (upload_) return upload_->Append(bytes);
    if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() || std::fflush(stdout) != 0)
      throw Error(ErrorKind::kUnavailable, "cannot write the result: {}", std::generic_category().message(errno));
  }

  Schema schema_;
  ResultFormat format_;
  std::unique_ptr<Upload> upload_;
  std::optional<ParquetWriter> parquet_;
  std::string text_;
};

}  // namespace

ResultFormat FormatOfFile(const Location& file) {
  const std::string name = FoldCase(file.Name());
  if (name.ends_with(".parquet")) return ResultFormat::kParquet;
  if (name.ends_with(".csv")) return ResultFormat::kCsv;
  if (name.ends_with(".json") || name.ends_with(".jsonl") || name.ends_with(".ndjson")) return ResultFormat::kJson;
  throw Error(ErrorKind::kConfig, "--output takes a file whose name ends in .parquet, .csv or .json");
}

std::unique_ptr<ResultWriter> NewResultWriter(const Schema& schema, ResultFormat format,
                                              std::unique_ptr<Upload> upload) {
  return std::make_unique<FormatWriter>(schema, format, std::move(upload));
}

}  // namespace lakefeed::cli
