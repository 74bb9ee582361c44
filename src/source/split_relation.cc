#include "source/split_relation.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "base/logger.h"
#include "table/arrival.h"

namespace lakefeed {
namespace {

constexpr int64_t kUsualRecordBytes = 128;

struct Abandoned : std::exception {};

// Turns a producer that pushes batches into a stream. The two threads take turns, so no batch is copied.
class PulledStream {
 public:
  explicit PulledStream(std::function<void(const BatchConsumer&)> produce) : produce_(std::move(produce)) {}
  PulledStream(const PulledStream&) = delete;
  PulledStream& operator=(const PulledStream&) = delete;
  ~PulledStream() {
    if (!thread_.joinable()) return;
    {
      const std::scoped_lock lock(mutex_);
      is_abandoned_ = true;
    }
    turn_.notify_all();
    thread_.join();
  }

  RowBatch Next() {
    std::unique_lock lock(mutex_);
    if (!thread_.joinable()) thread_ = std::thread(WithCurrentLogger([this] { Produce(); }));
    rows_ = nullptr;
    turn_.notify_all();
    turn_.wait(lock, [&] { return rows_ || has_ended_; });
    if (failure_) std::rethrow_exception(failure_);
    return rows_;
  }

 private:
  void Produce() {
    std::exception_ptr failure;
    try {
      produce_([&](const RowBatch& rows) {
        std::unique_lock lock(mutex_);
        rows_ = rows;
        turn_.notify_all();
        turn_.wait(lock, [&] { return !rows_ || is_abandoned_; });
        if (is_abandoned_) throw Abandoned();
      });
    } catch (...) {
      failure = std::current_exception();
    }
    const std::scoped_lock lock(mutex_);
    failure_ = failure;
    has_ended_ = true;
    turn_.notify_all();
  }

  const std::function<void(const BatchConsumer&)> produce_;
  std::mutex mutex_;
  std::condition_variable turn_;
  RowBatch rows_;
  bool has_ended_ = false;
  bool is_abandoned_ = false;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace

class SplitRelation::Shared {
 public:
  Shared(Schema columns, std::vector<Split> all, ReaderMaker new_reader, ReadSink sink, const Runtime& runtime)
      : schema(std::move(columns)),
        splits(std::move(all)),
        new_reader_(std::move(new_reader)),
        sink_(std::move(sink)),
        runtime_(runtime),
        reports_(splits.size()),
        bad_records_given_(splits.size()) {}

  // Reads splits from `queue` into `consume`. If `first_split` is given, appends a column of the rows' arrivals.
  void Work(SplitQueue& queue, std::optional<int64_t> first_split, const BatchConsumer& consume) {
    size_t split = 0;
    int64_t rows_given = 0;
    int64_t bad_records_met = 0;
    ReadSink sink = sink_;
    sink.rows = [&](const RowBatch& rows) {
      sink_.rows(rows);
      const int64_t count = LengthOf(rows);
      if (count == 0) return;
      if (!first_split) return consume(rows);
      consume(WithColumn(rows, ArrivalsIn(*first_split + static_cast<int64_t>(split), rows_given, count)));
      rows_given += count;
    };
    // Every reading of a split meets the same records in the same order.
    sink.bad_record = [&](const BadRecord& record) {
      const std::scoped_lock lock(mutex_);
      if (++bad_records_met <= bad_records_given_[split]) return;
      ++bad_records_given_[split];
      sink_.bad_record(record);
    };
    sink.progress = [&](int64_t bytes) {
      runtime_.ThrowIfStopped();
      if (has_ended_) throw AttemptEnded();
      sink_.progress(bytes);
    };
    const auto reader = new_reader_(std::move(sink));
    queue.Work(*reader, [&](size_t next) {
      if (first_split) reader->Flush();
      split = next;
      rows_given = bad_records_met = 0;
      SplitReport report = reader->Read(splits[split]);
      if (report.ends_attempt) has_ended_ = true;
      const std::scoped_lock lock(mutex_);
      if (auto& kept = reports_[split]; !kept || kept->finding.empty()) kept = std::move(report);
      if (has_ended_) throw AttemptEnded();
    });
  }

  ReadResult Result() {
    const std::scoped_lock lock(mutex_);
    std::vector<SplitReport> reports;
    reports.reserve(reports_.size());
    for (const auto& report : reports_) reports.push_back(report.value_or(SplitReport()));
    return ReadResult::Of(std::move(reports));
  }

  void ReadRest() {
    SplitQueue queue(splits, [&](size_t split) { return !reports_[split]; }, runtime_.threads);
    RunThreads(queue.workers(), [&](int) {
      try {
        Work(queue, std::nullopt, [](const RowBatch&) {});
      } catch (const AttemptEnded&) {
        return;
      }
    });
  }

  int threads() const { return runtime_.threads; }

  const Schema schema;
  const std::vector<Split> splits;

 private:
  const ReaderMaker new_reader_;
  const ReadSink sink_;
  const Runtime& runtime_;
  std::mutex mutex_;
  std::vector<std::optional<SplitReport>> reports_;
  std::vector<int64_t> bad_records_given_;
  std::atomic<bool> has_ended_ = false;
};

SplitRelation::SplitRelation(Schema schema, std::vector<Split> splits, ReaderMaker new_reader, ReadSink sink,
                             const Runtime& runtime)
    : shared_(std::make_shared<Shared>(std::move(schema), std::move(splits), std::move(new_reader), std::move(sink),
                                       runtime)) {}

Relation SplitRelation::relation(int64_t first_split, bool keeps_order) const {
  if (shared_->splits.empty()) return EmptyRelation(shared_->schema);
  Relation relation{.schema = shared_->schema, .rows_estimate = 0, .has_arrivals = true};
  for (const Split& split : shared_->splits) relation.rows_estimate += split.bytes / kUsualRecordBytes + 1;
  relation.scan = [shared = shared_, first_split, keeps_order](const std::vector<size_t>& columns, const Filter&) {
    const auto queue =
        std::make_shared<SplitQueue>(shared->splits, [](size_t) { return true; }, shared->threads(), keeps_order);
    const auto numbering =
        std::ranges::contains(columns, shared->schema.fields.size()) ? std::optional(first_split) : std::nullopt;
    const auto produce = [shared, queue, columns, numbering](const BatchConsumer& consume) {
      shared->Work(*queue, numbering, [&](const RowBatch& rows) { consume(ColumnsOf(rows, columns)); });
    };
    return RelationScan{queue->workers(), [produce]() -> BatchStream {
                          return [stream = std::make_shared<PulledStream>(produce)] { return stream->Next(); };
                        }};
  };
  return relation;
}

std::vector<std::string> SplitRelation::findings() const { return shared_->Result().findings; }

ReadResult SplitRelation::Finish() {
  if (findings().empty()) shared_->ReadRest();
  return shared_->Result();
}

}  // namespace lakefeed
