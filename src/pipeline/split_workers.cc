#include "pipeline/split_workers.h"

#include <algorithm>
#include <deque>
#include <numeric>

namespace lakefeed {
namespace {

// Each worker writes files of its own, so a small batch gets one worker. A split costs about as much
// as this many bytes besides its own.
constexpr int64_t kBytesPerWorker = 2 * kMiB;
constexpr int64_t kSplitOverheadBytes = 32 * kKiB;

struct Cancelled : std::exception {};

}  // namespace

ReadResult ReadSplits(const SourceBatch& batch, const std::function<ReadSink(int)>& sink_of, const Runtime& runtime) {
  const std::vector<Split>& splits = batch.splits();
  std::vector<size_t> order(splits.size());
  std::ranges::iota(order, 0);
  // Splits of about one size keep their order, and so do their rows.
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return splits[i].bytes / kMiB; });
  int64_t work = 0;
  for (const Split& split : splits) work += split.bytes + kSplitOverheadBytes;

  ReadResult result{.reports = std::vector<SplitReport>(splits.size())};
  std::atomic<size_t> next = 0;
  std::atomic<bool> cancelled = false;
  const auto read_some = [&](int worker) {
    ReadSink sink = sink_of(worker);
    sink.progress = [&, progress = sink.progress](int64_t bytes) {
      runtime.ThrowIfStopped();
      if (cancelled) throw Cancelled();
      if (progress) progress(bytes);
    };
    const auto reader = batch.NewReader(std::move(sink));
    for (std::deque<size_t> in_hand; !cancelled; in_hand.pop_front()) {
      for (size_t claimed = next++; claimed < order.size(); claimed = next++) {
        in_hand.push_back(order[claimed]);
        if (!reader->Prefetch(splits[in_hand.back()])) break;
      }
      if (in_hand.empty()) return reader->Flush();
      const SplitReport& report = result.reports[in_hand.front()] = reader->Read(splits[in_hand.front()]);
      if (report.ends_attempt) cancelled = true;
    }
  };
  RunThreads(static_cast<int>(std::min<int64_t>({runtime.threads, std::ssize(splits), work / kBytesPerWorker + 1})),
             [&](int worker) {
               try {
                 read_some(worker);
               } catch (const Cancelled&) {
                 return;
               } catch (...) {
                 cancelled = true;
                 throw;
               }
             });
  for (const SplitReport& report : result.reports) {
    if (!report.finding.empty()) result.findings.push_back(report.finding);
    result.total.rows += report.rows;
    result.total.bytes += report.bytes;
    result.total.bad_records += report.bad_records;
    result.total.rescued_rows += report.rescued_rows;
  }
  return result;
}

ReadSink DiscardingSink() {
  return {.rows = [](const RowBatch&) {},
          .batch_bytes = 512 * kKiB,
          .bad_record = [](const BadRecord&) {},
          .progress = [](int64_t) {}};
}

ReadResult SettleSchema(SourceBatch& batch, const Runtime& runtime) {
  for (;;) {
    ReadResult read = ReadSplits(batch, [](int) { return DiscardingSink(); }, runtime);
    if (read.findings.empty()) return read;
    batch.Revise(read.findings);
  }
}

}  // namespace lakefeed
