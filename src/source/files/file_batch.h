#pragma once

#include <functional>
#include <set>

#include "source/files/file_queue.h"
#include "source/files/file_reader.h"
#include "source/records/schema_inference.h"

namespace lakefeed {

// The first waiting files, cut into splits, and the schema to read them with.
class FileBatch final : public SourceBatch, public BatchInference {
 public:
  // How a batch's result gets back into its source.
  struct Owner {
    FileQueue& queue;
    const FileLedger& ledger;
    const FileFinder& finder;
    std::function<SourceState(const FileUpdates&, const Schema&, Attempt)> stage;
    std::function<void(const FileUpdates&)> accept;
  };

  // With `patient`, a file with an unfinished end is waited for, so that types are chosen from all of it.
  FileBatch(ReadContext context, Owner owner, SchemaInference inference, const BatchLimits& limits, bool patient,
            const Runtime& runtime);
  // From a saved plan, with the time that it had then.
  FileBatch(ReadContext context, Owner owner, SchemaInference inference, const Json& saved, const Runtime& runtime);
  static constexpr const char* kPlanKind = "files";

  // There may be rows or bad records to commit, and not one value to take a column from.
  bool lacks_columns() const;

  const BatchInfo& info() const override { return info_; }
  std::unique_ptr<SplitReader> NewReader(ReadSink sink) const override;
  std::optional<Relation> Rows(WhichRows which) const override;
  BatchInference* inference() override { return this; }
  std::vector<std::string> NameInputs() const override;
  SourceState Stage(Attempt attempt) override;
  void Accept() override;
  std::string Save(std::optional<SplitRange> part) const override;

  void Revise(const std::vector<std::string>& findings) override;
  bool RefuseMisfits() override;
  void Fold(const std::vector<SplitReport>& reports) override;
  SchemaScan schema_scan() const override;
  void AwaitSchemaScan() override;
  std::vector<std::string> ScanPartSchema() const override;

 private:
  enum class Role : uint8_t {
    kAlone,         // this process reads it all
    kWholeOfParts,  // it reads no more than samples
    kPart,
  };

  struct File {
    FileQueue::Outcome outcome;
    FileEntry entry;  // where this batch starts
    bool is_left_out = false;
    bool must_not_split = false;
    std::string damage = {};
  };

  void Apply(const FileFinding& finding);
  void CutSplits();
  FileSplit Uncut(size_t index) const;
  std::vector<FileSplit> Cut(size_t index, int64_t split_bytes) const;
  void Infer();
  std::vector<FileSplit> SampleSplits() const;
  // Also gives the files that turned out to be cut in the wrong places.
  std::pair<Shape, std::set<size_t>> ShapeOf(const std::vector<FileSplit>& splits) const;
  // False if a file turned out to be cut in the wrong places, and was marked.
  bool Observe(const std::vector<FileSplit>& splits);
  void ResolveSchema();
  // Brings all of `info_` but its splits up to date.
  void UpdateInfo();

  const ReadContext context_;
  const Owner owner_;
  SchemaInference inference_;
  const int64_t bytes_max_;
  const bool patient_;
  const Runtime& runtime_;
  const Role role_ = Role::kAlone;
  const size_t first_file_ = 0;  // of a part, among the files of the whole

  std::vector<File> files_;
  std::vector<FileSplit> file_splits_;
  BatchInfo info_;  // has the same splits, encoded
  bool awaits_schema_scan_ = false;
  FileUpdates updates_;
};

}  // namespace lakefeed
