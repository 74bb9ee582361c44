#pragma once

#include <atomic>
#include <deque>
#include <future>

#include "base/buffer.h"
#include "base/clock.h"
#include "target/file_writer.h"
#include "target/files/file_encoder.h"
#include "target/files/journal.h"
#include "target/files/stash.h"

namespace lakefeed::files {

// A file that may get rows from many batches. Its bytes go up in parts as they fill, and each commit stashes the rest.
// Destroying it leaves all that it has stored.
class OpenFile final : public FileWriter {
 public:
  // What all files share. The last two change with the batch.
  struct Context {
    const TargetConfig& config;
    ObjectStore& data;
    Journal& journal;
    const Clock& clock;
    int64_t part_bytes;
    Attempt attempt = {};
    std::unique_ptr<StashWriter> stash = nullptr;
  };

  // `context` and `schema` must outlive it.
  OpenFile(Context& context, const Schema& schema, std::string key);

  void Append(const RowBatch& rows) override;
  int64_t rows() const override { return entry_.rows; }
  int64_t EstimateBytes() const override { return encoder_->EstimateBytes(); }
  int64_t Flush() override;
  int64_t MemoryBytes() const override;
  bool Spill() override;
  // The entry is an encoded FileEntry.
  PendingFile Close() override;

  // Ends this batch's rows, and waits for the parts that are on their way.
  void Seal();
  // The next three are for a sealed file. What a commit would have to keep of it in stashes.
  int64_t unsent_bytes() const { return std::ssize(unsent_) + std::ssize(closing_); }
  // Sends the unsent bytes as a short part, if the store takes one and that is worth it.
  bool SendEarly();
  // Stashes what no earlier stash holds; or with `anew`, all of the rest.
  void Save(bool anew);

  // As of the last Save.
  const FileEntry& entry() const { return entry_; }
  // Those of its extents that the next Save would keep.
  const std::vector<Extent>& saved() const { return saved_; }
  bool is_worn() const;
  int64_t opened_ms() const { return opened_ms_; }
  int64_t written_ms() const { return written_ms_; }

 private:
  void Take(std::string_view bytes);
  void SendPart();
  void AwaitParts(size_t left);

  Context& context_;
  FileEntry entry_;
  const std::unique_ptr<FileEncoder> encoder_;
  const int64_t opened_ms_;
  int64_t written_ms_;

  int64_t output_bytes_ = 0;
  Buffer unsent_;
  std::string closing_;
  std::vector<Extent> saved_;  // the first of the unsent bytes; or while `is_saved_`, all of the rest
  int64_t saved_unsent_bytes_ = 0;
  bool is_sealed_ = false;
  bool is_saved_ = false;
  std::atomic<int64_t> sending_bytes_ = 0;
  std::deque<std::future<std::string>> sending_;  // last, since its threads use the above
};

}  // namespace lakefeed::files
