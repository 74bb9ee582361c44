#include "source/files/file_batch.h"

#include <algorithm>
#include <mutex>

#include "base/checksum.h"
#include "base/json.h"
#include "base/log.h"
#include "format/exact_json.h"
#include "format/infer/inference.h"
#include "format/parquet/parquet_reader.h"
#include "source/files/loaded_rows.h"

namespace lakefeed {
namespace {

using Kind = FileFinding::Kind;

// Small enough that threads finish together; a remote split starts with a request of its own, so it is larger.
constexpr int64_t kSplitBytesMin = kMiB;
constexpr int64_t kLocalSplitBytesMax = 16 * kMiB;
constexpr int64_t kRemoteSplitBytesMax = 32 * kMiB;

constexpr size_t kSampleSplits = 16;
constexpr int64_t kSampleBytes = 192 * kKiB;
// Shapes are merged in the order of the splits, so that threads cannot change the order of columns.
constexpr size_t kShapesMax = 256;

}  // namespace

FileBatch::FileBatch(ReadContext context, Owner owner, SourceSchema rules, const BatchLimits& limits, bool patient,
                     const Runtime& runtime)
    : context_(std::move(context)),
      owner_(std::move(owner)),
      rules_(std::move(rules)),
      new_columns_(rules_.new_columns()),
      bytes_max_(context_.config.goes_by_time ? INT64_MAX / 8 : limits.bytes_max),
      patient_(patient),
      runtime_(runtime),
      with_rescue_column_(context_.config.use.names_rescued),
      may_rescue_(context_.config.use.may_rescue) {
  int64_t bytes = 0;
  for (const QueuedFile& queued : owner_.queue.waiting()) {
    bytes += queued.unread_bytes;
    const bool may_end =
        !files_.empty() &&
        (!context_.config.goes_by_time || files_.back().outcome.file.object.modified_ms != queued.object.modified_ms);
    if (may_end && (bytes > limits.bytes_max || std::ssize(files_) >= limits.files_max)) break;
    const FileEntry* const known = owner_.ledger.Find(queued.object.key);
    File& file = files_.emplace_back(FileQueue::Outcome{queued}, known == nullptr ? FileEntry() : *known);
    file.entry.Identify(queued.object);
    if (context_.config.use.is_reloaded && !queued.settled)
      file.outcome.file.settled = owner_.queue.AwaitSettling(queued.object);
  }
  context_.cache.ForgetLines();
  CutSplits();
  Infer();
}

bool FileBatch::is_finished() const {
  return std::ranges::all_of(files_, [](const File& file) { return file.outcome.file.settled && !file.is_left_out; });
}

bool FileBatch::lacks_columns() const {
  const bool has_bytes = std::ranges::any_of(splits_, [](const Split& split) { return split.bytes > 0; });
  return schema_.fields.empty() && (records_.objects > 0 || (has_bytes && context_.config.bad_data != BadData::kFail));
}

void FileBatch::CutSplits() {
  int64_t bytes = 0;
  for (const File& file : files_) bytes += file.outcome.file.unread_bytes;
  const bool is_local = context_.store.root().is_local();
  const int64_t split_bytes = std::clamp(std::min(bytes, bytes_max_) / 4 / runtime_.threads, kSplitBytesMin,
                                         is_local ? kLocalSplitBytesMax : kRemoteSplitBytesMax);
  std::vector<std::vector<FileSplit>> cuts(files_.size());
  ParallelFor(files_.size(), is_local ? 1 : kRequestConcurrency, [&](size_t i) { cuts[i] = Cut(i, split_bytes); });
  file_splits_.clear();
  splits_.clear();
  for (size_t i = 0; i < files_.size(); ++i) {
    const int64_t file_bytes = std::min(files_[i].outcome.file.unread_bytes, bytes_max_);
    for (FileSplit& split : cuts[i]) {
      split.is_one_of_several = cuts[i].size() > 1;
      splits_.push_back({file_bytes / std::ssize(cuts[i]), split.Encode()});
      file_splits_.push_back(std::move(split));
    }
  }
}

FileSplit FileBatch::Uncut(size_t index) const {
  const File& file = files_[index];
  const QueuedFile& queued = file.outcome.file;
  return {.file = index,
          .object = queued.object,
          .settled = queued.settled,
          .patient = patient_ && !queued.settled && queued.looks == 0,
          .file_offset = file.entry.offset,
          .file_lines = file.entry.lines,
          .parser_state = file.entry.parser_state,
          .begin = file.entry.offset,
          .end = file.entry.offset + bytes_max_,
          .damage = file.damage};
}

std::vector<FileSplit> FileBatch::Cut(size_t index, int64_t split_bytes) const {
  const File& file = files_[index];
  const QueuedFile& queued = file.outcome.file;
  if (file.is_left_out) return {};
  FileSplit split = Uncut(index);
  if (queued.object.size <= std::min(split_bytes, bytes_max_) || file.must_not_split || !file.damage.empty())
    return {split};

  std::vector<int64_t> ends;
  try {
    InputFile input(context_.store, queued.object, context_.config);
    if (input.is_parquet()) {
      const ParquetReader reader(input.reader(), queued.object.size);
      int64_t bytes = 0;
      for (int64_t group = split.begin, cut_at = 0; group < reader.row_groups() && bytes < bytes_max_; ++group) {
        bytes += reader.StoredBytesIn(static_cast<int>(group));
        if (bytes - cut_at < split_bytes / 4 && bytes < bytes_max_ && group + 1 < reader.row_groups()) continue;
        ends.push_back(group + 1);
        cut_at = bytes;
      }
    } else if (input.is_plain() && input.Parser(queued.settled).lines() != TextParser::Lines::kAreNotRecords) {
      const int64_t first = std::max(split.begin, static_cast<int64_t>(input.Parser(queued.settled).preamble_bytes()));
      const int64_t bytes = std::min(split.end, queued.object.size) - first;
      const int64_t count = (bytes + split_bytes - 1) / split_bytes;
      for (int64_t i = 1; i < count; ++i) ends.push_back(first + bytes / count * i);
      ends.push_back(split.end);
    }
  } catch (const DamagedFile&) {
    ends.clear();  // reading it will say what is wrong
  } catch (const ObjectChanged&) {
    ends.clear();
  }
  std::vector<FileSplit> splits;
  for (const int64_t end : ends) {
    split.end = end;
    splits.push_back(split);
    split.begin = end;
  }
  return splits.empty() ? std::vector{split} : splits;
}

void FileBatch::Infer() {
  records_ = {};
  if (!is_schema_scanned_ && rules_.needs_sample()) {
    Observe(SampleSplits());
    is_schema_scanned_ = InferSchema({}, records_).schema.fields.empty();
  }
  awaits_schema_scan_ = is_schema_scanned_ && role_ == Role::kWholeOfParts;
  if (awaits_schema_scan_) return;
  while (is_schema_scanned_ && !Observe(file_splits_)) CutSplits();
  ResolveSchema();
}

std::vector<FileSplit> FileBatch::SampleSplits() const {
  std::vector<FileSplit> sample;
  const size_t count = std::min(kSampleSplits, file_splits_.size());
  for (size_t i = 0; i < count; ++i) {
    FileSplit& split = sample.emplace_back(file_splits_[i * file_splits_.size() / count]);
    split.end = std::min(split.end, split.begin + kSampleBytes);
    split.is_one_of_several = split.patient = false;
  }
  return sample;
}

std::pair<Shape, std::set<size_t>> FileBatch::ShapeOf(const std::vector<FileSplit>& splits) const {
  std::vector<Shape> shapes(std::min(splits.size(), kShapesMax));
  std::mutex mutex;
  std::set<size_t> miscut;
  ParallelFor(shapes.size(), runtime_.threads, [&](size_t group) {
    for (size_t i = group * splits.size() / shapes.size(); i < (group + 1) * splits.size() / shapes.size(); ++i) {
      Shape shape;
      const auto check = [&](const Shape& seen) {
        runtime_.ThrowIfStopped();
        // Keys that are data count here until they become a map, hence the margin.
        rules_.RequireWithinLimit(std::max(seen.members.size(), seen.CountKeys() / 10));
      };
      if (!ScanSplitSchema(context_, splits[i], shape, [&] { check(shape); })) {
        const std::scoped_lock lock(mutex);
        miscut.insert(splits[i].file);
      }
      shapes[group].Merge(shape);
      check(shapes[group]);
    }
  });
  Shape records;
  for (const Shape& shape : shapes) records.Merge(shape);
  return {std::move(records), std::move(miscut)};
}

bool FileBatch::Observe(const std::vector<FileSplit>& splits) {
  auto [records, miscut] = ShapeOf(splits);
  records_ = std::move(records);
  for (const size_t file : miscut) files_[file].must_not_split = true;
  return miscut.empty();
}

SchemaScan FileBatch::schema_scan() const {
  if (awaits_schema_scan_) return SchemaScan::kAwaited;
  return is_schema_scanned_ || new_columns_ != NewColumns::kAdd ? SchemaScan::kNeedless : SchemaScan::kPossible;
}

std::vector<std::string> FileBatch::ScanPartSchema() const {
  const auto [records, miscut] = ShapeOf(file_splits_);
  std::vector<std::string> findings = {FileFinding{Kind::kShape, first_file_, DumpJson(ExactJson(records))}.Encode()};
  for (const size_t file : miscut) findings.push_back(FileFinding{Kind::kUnsplit, file}.Encode());
  return findings;
}

void FileBatch::ResolveSchema() {
  Shape shared;
  for (const File& file : files_) {
    for (const auto& [key, cell] : context_.SharedValuesOf(file.outcome.file.object.key)) {
      if (cell) shared.Enter(key).ObserveCell(*cell, kFolderStyle);
    }
    shared.BeginObject();
  }
  shared.objects = 0;
  auto [schema, warnings] = rules_.Resolve(records_, shared, with_rescue_column_);
  for (const std::string& name : context_.config.use.key) {
    if (const auto column = schema.Match(name)) schema.fields[*column].nullable = false;
  }
  // The column of rescued values is no source of others.
  schema_ = with_rescue_column_ && schema.fields.size() == 1 ? Schema() : std::move(schema);
  offered_ = WithFileColumns(schema_, context_.config);
  warnings_ = std::move(warnings);
}

std::unique_ptr<SplitReader> FileBatch::NewReader(ReadSink sink) const {
  return NewFileReader(context_, schema_,
                       {.new_columns = new_columns_,
                        .is_schema_scanned = is_schema_scanned_,
                        .rescues = may_rescue_,
                        .depth_max = context_.config.text.depth_max},
                       std::move(sink));
}

std::vector<std::string> FileBatch::hidden() const {
  std::vector<std::string> names;
  for (size_t i = schema_.fields.size(); i < offered_.fields.size(); ++i) names.push_back(offered_.fields[i].name);
  return names;
}

Relation FileBatch::RowsBefore() const {
  Relation relation = LoadedRows(context_, owner_.finder, owner_.ledger, schema_, runtime_);
  relation.hidden = hidden();
  return relation;
}

bool FileBatch::RefuseMisfits() {
  if (!with_rescue_column_ || !may_rescue_) return false;
  if (role_ == Role::kPart) throw Deferred({FileFinding{Kind::kMisfits, first_file_}.Encode()});
  may_rescue_ = false;
  with_rescue_column_ = context_.config.use.names_rescued;
  ResolveSchema();
  return true;
}

void FileBatch::Revise(const std::vector<std::string>& findings) {
  if (role_ == Role::kPart) throw Deferred(findings);
  if (std::exchange(awaits_schema_scan_, false)) records_ = {};
  bool files_changed = false;
  bool asks_for_schema_scan = false;
  bool has_misfits = false;
  for (const std::string& text : findings) {
    const FileFinding finding = FileFinding::Decode(text);
    asks_for_schema_scan |= finding.kind == Kind::kSchemaScan;
    has_misfits |= finding.kind == Kind::kMisfits;
    files_changed |= finding.kind >= Kind::kUnsplit && finding.kind <= Kind::kVanished;
    Apply(finding);
  }
  // One process would judge the misfits only after all else was settled.
  if (has_misfits && !files_changed && !asks_for_schema_scan) RefuseMisfits();
  is_schema_scanned_ |= asks_for_schema_scan;
  if (files_changed) CutSplits();
  files_changed || asks_for_schema_scan ? Infer() : ResolveSchema();
}

void FileBatch::Apply(const FileFinding& finding) {
  File& file = files_[finding.file];
  QueuedFile& queued = file.outcome.file;
  const std::string where = context_.store.Describe(queued.object.key);
  if (file.is_left_out && finding.kind != Kind::kRescue && finding.kind != Kind::kShape) return;
  switch (finding.kind) {
    case Kind::kSchemaScan:
    case Kind::kMisfits: break;
    case Kind::kShape: records_.Merge(ShapeFromExactJson(Json::parse(finding.cause))); break;
    case Kind::kRescue: with_rescue_column_ = true; break;
    case Kind::kUnsplit: file.must_not_split = true; break;
    case Kind::kDamaged:
      file.damage =
          fmt::format("{}; earlier batches committed {} of its rows", finding.cause, FormatCount(file.entry.rows));
      if (context_.config.bad_data == BadData::kFail) {
        throw Error(ErrorKind::kData,
                    "{}: {}\nMend or remove the file and run again, or set `bad_data` to drop or quarantine.", where,
                    file.damage);
      }
      break;
    case Kind::kArchived:
      file.damage = "it is archived, and is loaded once it is restored";
      file.entry.AwaitReturn();
      if (context_.config.bad_data == BadData::kFail) {
        throw Error(ErrorKind::kData,
                    "{} is archived, and cannot be read. Restore it and run again, or set `bad_data` to drop or "
                    "quarantine, which loads it once it is restored.",
                    where);
      }
      break;
    case Kind::kUnsettled:
      queued.settled = queued.settled || (patient_ && owner_.queue.AwaitSettling(queued.object));
      file.is_left_out = file.outcome.look_again = !queued.settled;
      break;
    case Kind::kReplaced: file.is_left_out = file.outcome.look_again = true; break;
    case Kind::kVanished:
      Warn("{} vanished before it was read", where);
      file.is_left_out = file.outcome.vanished = true;
      break;
  }
}

void FileBatch::Fold(const std::vector<SplitReport>& reports) {
  for (const std::string& warning : warnings_) WarnOnce(warning);
  for (size_t i = 0; i < reports.size(); ++i) {
    File& file = files_[file_splits_[i].file];
    if (i == 0 || file_splits_[i - 1].file != file_splits_[i].file)
      updates_.emplace_back(file.outcome.file.object.key, file.entry);
    FileEntry& entry = updates_.back().second;
    const FileReach reach = FileReach::Decode(reports[i].reach);
    entry.rows += reports[i].rows;
    file.outcome.look_again |= reach.waits;
    if (reach.end > reach.begin) {
      Require(reach.begin == entry.offset, "the splits of a file follow one another");
      entry.fingerprint =
          Crc64Combine(entry.fingerprint, reach.fingerprint, reach.counts_row_groups ? 0 : reach.end - reach.begin);
      entry.offset = reach.end;
      entry.lines += reach.lines;
      entry.parser_state = reach.parser_state;
    }
    if (reach.at_end && reach.end == entry.offset) entry.status = FileEntry::Status::kLoaded;
    if (reach.damaged) entry.status = FileEntry::Status::kAbandoned;
  }
}

std::vector<std::string> FileBatch::NameInputs() const {
  std::vector<std::string> names;
  for (const auto& [key, entry] : updates_) {
    const FileEntry* const before = owner_.ledger.Find(key);
    const int64_t rows_before = before == nullptr ? 0 : before->rows;
    if (entry.rows == rows_before) continue;
    names.push_back(context_.store.Describe(key));
    if (rows_before > 0 || entry.status != FileEntry::Status::kLoaded)
      names.back() += fmt::format(" (rows {} to {})", rows_before + 1, entry.rows);
  }
  return names;
}

SourceState FileBatch::Stage(Attempt attempt) { return owner_.stage(updates_, schema_, attempt); }

void FileBatch::Accept() {
  owner_.accept(updates_);
  std::vector<FileQueue::Outcome> outcomes;
  outcomes.reserve(files_.size());
  for (File& file : files_) outcomes.push_back(std::move(file.outcome));
  owner_.queue.Advance(outcomes);
}

}  // namespace lakefeed
