#include "source/split_workers.h"

#include <algorithm>
#include <deque>

namespace lakefeed {
namespace {

// Each worker writes files of its own, so a small batch gets one worker. A split costs about as much
// as this many bytes besides its own.
constexpr int64_t kBytesPerWorker = 2 * kMiB;
constexpr int64_t kSplitOverheadBytes = 32 * kKiB;

struct Cancelled : std::exception {};

}  // namespace

ReadResult ReadResult::Of(std::vector<SplitReport> reports) {
  ReadResult result{.reports = std::move(reports)};
  for (const SplitReport& report : result.reports) {
    if (!report.finding.empty()) result.findings.push_back(report.finding);
    result.total.rows += report.rows;
    result.total.bytes += report.bytes;
    result.total.bad_records += report.bad_records;
    result.total.rescued_rows += report.rescued_rows;
  }
  return result;
}

SplitQueue::SplitQueue(const std::vector<Split>& splits, const std::function<bool(size_t)>& is_wanted, int threads,
                       bool keeps_order)
    : splits_(splits) {
  for (size_t i = 0; i < splits.size(); ++i) {
    if (is_wanted(i)) order_.push_back(i);
  }
  int64_t work = 0;
  for (const size_t split : order_) work += splits_[split].bytes + kSplitOverheadBytes;
  workers_ = static_cast<int>(std::min<int64_t>({threads, std::ssize(order_), work / kBytesPerWorker + 1}));
  if (keeps_order) return;
  // Splits of about one size keep their order, and so do their rows.
  std::ranges::stable_sort(order_, std::greater(), [&](size_t i) { return splits[i].bytes / kMiB; });
}

void SplitQueue::Work(SplitReader& reader, const std::function<void(size_t)>& read) {
  for (std::deque<size_t> in_hand;; in_hand.pop_front()) {
    // Splits are taken ahead only while one is left for each other worker.
    while (in_hand.empty() || next_ + workers_ <= order_.size()) {
      const size_t claimed = next_++;
      if (claimed >= order_.size()) break;
      in_hand.push_back(order_[claimed]);
      if (!reader.Prefetch(splits_[in_hand.back()])) break;
    }
    if (in_hand.empty()) return reader.Flush();
    read(in_hand.front());
  }
}

ReadResult ReadSplits(const SourceBatch& batch, const std::function<ReadSink(int)>& sink_of, const Runtime& runtime,
                      int threads) {
  SplitQueue queue(batch.info().splits, [](size_t) { return true; }, threads);
  std::vector<SplitReport> reports(batch.info().splits.size());
  std::atomic<bool> cancelled = false;
  const auto read_some = [&](int worker) {
    ReadSink sink = sink_of(worker);
    sink.progress = [&, progress = sink.progress](int64_t bytes) {
      runtime.ThrowIfStopped();
      if (cancelled) throw Cancelled();
      if (progress) progress(bytes);
    };
    const auto reader = batch.NewReader(sink);
    queue.Work(*reader, [&](size_t split) {
      if (sink.begin_split) {
        reader->Flush();
        sink.begin_split(split);
      }
      reports[split] = reader->Read(batch.info().splits[split]);
      if (reports[split].ends_attempt) cancelled = true;
      if (cancelled) throw Cancelled();
    });
  };
  RunThreads(queue.workers(), [&](int worker) {
    try {
      read_some(worker);
    } catch (const Cancelled&) {
      return;
    } catch (...) {
      cancelled = true;
      throw;
    }
  });
  return ReadResult::Of(std::move(reports));
}

ReadSink DiscardingSink() {
  return {.rows = [](const RowBatch&) {},
          .batch_bytes = 512 * kKiB,
          .bad_record = [](const BadRecord&) {},
          .progress = [](int64_t) {}};
}

ReadResult ReadUntilSchemaFits(SourceBatch& batch, const Runtime& runtime) {
  for (;;) {
    ReadResult read = ReadSplits(batch, [](int) { return DiscardingSink(); }, runtime, runtime.threads);
    if (read.findings.empty()) return read;
    batch.inference()->Revise(read.findings);
  }
}

void Fold(SourceBatch& batch, const std::vector<SplitReport>& reports) {
  if (BatchInference* const inference = batch.inference()) inference->Fold(reports);
}

SchemaScan SchemaScanOf(SourceBatch& batch) {
  return batch.inference() == nullptr ? SchemaScan::kNeedless : batch.inference()->schema_scan();
}

}  // namespace lakefeed
