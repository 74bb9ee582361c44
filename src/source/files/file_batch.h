#pragma once

#include <functional>
#include <set>

#include "source/files/file_queue.h"
#include "source/files/file_reader.h"
#include "source/files/source_schema.h"

namespace lakefeed {

// The first waiting files, cut into splits, and the schema to read them with.
class FileBatch final : public SourceBatch {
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
  FileBatch(ReadContext context, Owner owner, SourceSchema rules, const BatchLimits& limits, bool patient,
            const Runtime& runtime);
  // As it was pinned, with the time that it had then.
  FileBatch(ReadContext context, Owner owner, SourceSchema rules, const Json& saved, const Runtime& runtime);
  static constexpr const char* kPlanKind = "files";

  const Schema& schema() const override { return offered_; }
  const std::vector<Split>& splits() const override { return splits_; }
  int64_t files() const override { return std::ssize(files_); }
  bool is_news() const override { return context_.config.use.is_reloaded && owner_.queue.has_lost_files(); }
  bool is_finished() const override;
  // There may be rows or bad records to commit, and not one value to take a column from.
  bool lacks_columns() const;

  std::unique_ptr<SplitReader> NewReader(ReadSink sink) const override;
  std::vector<std::string> hidden() const override;
  Relation RowsBefore() const override;
  bool RefuseMisfits() override;
  void Revise(const std::vector<std::string>& findings) override;
  void Fold(const std::vector<SplitReport>& reports) override;
  std::vector<std::string> NameInputs() const override;
  SourceState Stage(Attempt attempt) override;
  void Accept() override;

  std::string Save(std::optional<SplitRange> part) const override;
  SchemaScan schema_scan() const override;
  void AwaitSchemaScan() override { is_schema_scanned_ = awaits_schema_scan_ = true; }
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

  const ReadContext context_;
  const Owner owner_;
  const SourceSchema rules_;
  const NewColumns new_columns_;
  const int64_t bytes_max_;
  const bool patient_;
  const Runtime& runtime_;
  const Role role_ = Role::kAlone;
  const size_t first_file_ = 0;  // of a part, among the files of the whole

  std::vector<File> files_;
  std::vector<FileSplit> file_splits_;
  std::vector<Split> splits_;  // the same, encoded
  Shape records_;
  bool is_schema_scanned_ = false;
  bool awaits_schema_scan_ = false;
  bool with_rescue_column_;
  bool may_rescue_;
  Schema schema_;
  Schema offered_;  // with the columns that are not stored
  std::vector<std::string> warnings_;
  FileUpdates updates_;
};

}  // namespace lakefeed
