#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "format/batch.h"
#include "progress/progress_store.h"
#include "table/relation.h"

namespace lakefeed {

enum class SourceMode : uint8_t {
  kFollow,   // looks for new input for as long as it runs
  kDrain,    // looks once, and waits only for what it found to settle
  kPreview,  // drains, and changes nothing
};

// What a pipeline needs of a source.
struct SourceUse {
  bool has_sql = false;
  bool reads_whole = false;           // through `snapshot.` or `previous.`
  bool is_lookup = false;             // it has no new rows; each batch takes all that it has then
  bool starts_batches = true;         // a lookup does, by changing, only if all sources are lookups
  bool names_files = false;           // the columns `_file` and `_file_modified`
  bool names_rescued = false;         // so kRescuedColumn must always be there
  bool may_rescue = true;             // else a value that would be rescued makes a bad record
  bool is_reloaded = false;           // any change has all of it read again
  bool is_mirrored = false;           // the target applies its updates and deletes
  bool is_ordered = false;            // of two rows with one key, the later wins
  std::vector<std::string> key = {};  // a record without these is bad
};

// A source's columns cannot be found out now. Its cursor is as it was.
class SchemaFailure : public Error {
 public:
  explicit SchemaFailure(const Error& cause) : Error(cause) {}
};
// Runs `work`, and throws its errors as that.
void ResolvingSchema(const std::function<void()>& work);

struct BatchLimits {
  int64_t bytes_max = 0;  // of input
  int64_t files_max = 0;
};

struct Backlog {
  int64_t files = 0;
  int64_t bytes = 0;
  int64_t commits = 0;                    // of tables; their files may not be counted
  std::optional<int64_t> oldest_ms = {};  // the time of a file, if the source knows it; a sum has none

  void Add(const Backlog& other) { *this = {files + other.files, bytes + other.bytes, commits + other.commits}; }
  bool empty() const { return files == 0 && commits == 0; }
};

// A piece of a batch that one worker reads alone. Splits and reports are plain values, so that they can
// cross processes; their texts are JSON that only the source reads.
struct Split {
  int64_t bytes = 0;
  std::string spec;
};

struct SplitReport {
  int64_t rows = 0;
  int64_t bytes = 0;
  int64_t bad_records = 0;
  int64_t rescued_rows = 0;
  std::string reach;  // how far it got
  // If not empty, the batch must be revised and read again.
  std::string finding;
  // The finding concerns all splits, so there is no point in reading the others.
  bool ends_attempt = false;
};

// A record, or the rest of a file, that the source's policy lets the run go past.
struct BadRecord {
  std::string file;
  std::optional<int64_t> line;  // or row, from 1; none for a file
  std::string_view raw;
  std::string reason;

  std::string Place() const;
};

// Where one worker's reading goes.
struct ReadSink {
  BatchConsumer rows;
  int64_t batch_bytes = 0;  // of input, for each RowBatch
  std::function<void(const BadRecord&)> bad_record;
  // Called often, with the bytes read since the last call. May throw, to stop the reading.
  std::function<void(int64_t)> progress;
  // If set, is told of each split before its rows, which are then kept apart from those of others.
  std::function<void(size_t split)> begin_split = nullptr;
};

// Reads splits for one worker.
class SplitReader {
 public:
  virtual ~SplitReader() = default;
  // Says that the split will be read soon. False if that is enough splits in hand.
  virtual bool Prefetch(const Split& split) = 0;
  // Rows may be held back, to join those of the next split.
  virtual SplitReport Read(const Split& split) = 0;
  virtual void Flush() = 0;
};

// Some of a batch's splits, at least one.
struct SplitRange {
  size_t begin = 0;
  size_t end = 0;
};

// Where tasks read a batch, a look at all its records is a step of its own.
enum class SchemaScan : uint8_t {
  kNeedless,  // it would not change the schema
  kPossible,
  kAwaited,  // no row can be read before it
};

// What a part of a batch throws in place of changing itself. The whole batch must be revised with these findings.
struct Deferred : std::exception {
  explicit Deferred(std::vector<std::string> found) : findings(std::move(found)) {}
  std::vector<std::string> findings;
};

// The input of one batch. It changes nothing in its source until Accept.
class SourceBatch {
 public:
  virtual ~SourceBatch() = default;

  virtual const Schema& schema() const = 0;
  virtual const std::vector<Split>& splits() const = 0;
  virtual int64_t files() const = 0;
  // It is worth a commit, whatever reading it gives.
  virtual bool is_news() const { return false; }
  // False if some of its input is still being written, as far as reading has shown.
  virtual bool is_finished() const { return true; }
  virtual std::unique_ptr<SplitReader> NewReader(ReadSink sink) const = 0;

  // For SQL; they must not outlive the batch. The new rows, if they need not be read through the splits.
  virtual std::optional<Relation> NewRows() const { return std::nullopt; }
  // The columns of schema() that a query gets only by naming them.
  virtual std::vector<std::string> hidden() const { return {}; }
  // All that the cursor covers before this batch, and after it. Nothing if that is those rows and the new ones.
  virtual Relation RowsBefore() const = 0;
  virtual std::optional<Relation> RowsAfter() const { return std::nullopt; }
  // Makes bad records of the rows that have values in kRescuedColumn. False if that changes nothing.
  virtual bool RefuseMisfits() { return false; }

  // Changes the schema and the splits so that these findings do not come up again.
  virtual void Revise(const std::vector<std::string>& findings) = 0;
  // Takes one report for each split, none with a finding.
  virtual void Fold(const std::vector<SplitReport>& reports) = 0;
  // After that: what it has read, for a person who must find the same rows again.
  virtual std::vector<std::string> NameInputs() const = 0;
  // The source's state after this batch. Its new attachments are durable on return.
  virtual SourceState Stage(Attempt attempt) = 0;
  // Moves the source past this batch, in memory, once it is committed or has proved to hold nothing.
  virtual void Accept() = 0;

  // JSON by which Source::Replan gives this batch in another process; or a part of it, which can only be read.
  virtual std::string Save(std::optional<SplitRange> part) const = 0;
  virtual SchemaScan schema_scan() const { return SchemaScan::kNeedless; }
  virtual void AwaitSchemaScan() {}
  // For a part that awaits it. Gives findings.
  virtual std::vector<std::string> ScanPartSchema() const { return {}; }
};

// A stream of rows with a position. Start, Plan and Idle may throw SchemaFailure. One thread at a time.
class Source {
 public:
  virtual ~Source() = default;

  virtual const std::string& name() const = 0;

  // One of these two comes first. Throws DamagedFile if an attachment is missing or damaged.
  virtual void Resume(const SourceState& state) = 0;
  // Takes the position that `start` asks for. True if that depends on the moment, and so must be stored.
  virtual bool Start() = 0;
  // The present position, as SourceBatch::Stage.
  virtual SourceState Stage(Attempt attempt) = 0;

  // Null if there is nothing to read now. `target_columns` are hints for the schema.
  virtual std::unique_ptr<SourceBatch> Plan(const BatchLimits& limits, const Schema& target_columns) = 0;
  // After a Plan that gave nothing: a batch with no rows, of the usual columns.
  virtual std::unique_ptr<SourceBatch> Idle() = 0;
  // In place of Plan: the batch that gave a pin. Null if the source can no longer give exactly that. For a part,
  // neither Resume nor Start is needed.
  virtual std::unique_ptr<SourceBatch> Replan(const Json& saved, const Schema& target_columns) = 0;
  // Whether Release has work to do.
  virtual bool holds_input() const { return false; }
  // Lets go of all input that it has been moved past, as `after_load` asks. Only once the target has shown that
  // those commits stand.
  virtual void Release() {}
  // For a source that has resumed: says what it has given that reading it from its start would not give again, if any.
  virtual std::optional<std::string> FindGoneInput() { return std::nullopt; }
  // What is known to be waiting, without looking again.
  virtual Backlog backlog() const = 0;
  // Looks at what is waiting, and changes nothing.
  virtual Backlog MeasureBacklog() = 0;
  // The least time to leave between two looks for new input.
  virtual int64_t pause_ms() const = 0;
};

}  // namespace lakefeed
