#include "target/files/committer.h"

#include <algorithm>

#include "base/json.h"
#include "base/log.h"
#include "target/files/publish.h"

namespace lakefeed::files {
namespace {

// Names the last record whose files were published, so that one which a reader has since moved is not made again.
constexpr std::string_view kNoteKey = "published.json";
constexpr int kTakeoversMax = 20;

bool HasOpenFiles(const Record& record) { return !std::ranges::all_of(record.files, &FileEntry::is_closed); }

// The same progress, with only these files open.
Record Keeping(Record record, const std::set<std::string>& keys) {
  std::erase_if(record.files, [&](const FileEntry& file) { return file.is_closed || !keys.contains(file.key); });
  return record;
}

}  // namespace

Committer::Committer(Journal& journal, ObjectStore& data, const std::string& pipeline, const Runtime& runtime)
    : journal_(journal), data_(data), pipeline_(pipeline), runtime_(runtime), run_(runtime.random->Next()) {}

int64_t Committer::ReadNote() const {
  const auto bytes = progress_->Get(kNoteKey);
  try {
    return bytes ? Unwrap(*bytes).at("record").get<int64_t>() : -1;
  } catch (const DamagedFile&) {
    return -1;  // publishing again finds the files there
  }
}

void Committer::Recover() {
  for (int tries = 0; tries < kTakeoversMax; ++tries) {
    published_ = ReadNote();
    journal_.Refresh();
    if (published_ > journal_.newest().number && !accepts_losses_) {
      throw Error(ErrorKind::kData,
                  "the pipeline '{}' has published record {}, which is no longer in {}. Restore it; or run `lakefeed "
                  "reset` with --accept-target, which may repeat or miss the rows of the last batches",
                  pipeline_, published_, journal_.store().root().ToString());
    }
    PublishNewest();
    if (!HasOpenFiles(journal_.newest()) || Commit(Keeping(journal_.newest(), {}))) return;
  }
  ThrowSuperseded();
}

void Committer::RequireOwnFiles() const {
  if (has_open_files_ && journal_.newest().run != run_) ThrowSuperseded();
}

bool Committer::Commit(Record next) {
  const int64_t base = journal_.newest().number;
  PublishNewest();
  if (journal_.newest().number != base) return false;
  std::set<std::string> restated;
  for (const FileEntry& file : next.files) restated.insert(file.key);
  for (const FileEntry& file : journal_.newest().files) {
    if (!file.is_closed && !restated.contains(file.key)) next.files.emplace_back(file).is_closed = true;
  }
  next.number = (accepts_losses_ ? std::max(base, published_) : base) + 1;
  next.run = run_;
  if (!journal_.Append(std::move(next))) return false;
  has_open_files_ = HasOpenFiles(journal_.newest());
  is_tidy_ = true;  // the stashes are needed until the files are published
  PublishNewest();
  is_tidy_ = false;
  return true;
}

std::vector<FileEntry> Committer::CloseAllBut(const std::set<std::string>& keys) {
  for (int tries = 0; tries < kTakeoversMax; ++tries) {
    RequireOwnFiles();
    std::vector<FileEntry> closed = journal_.newest().files;
    std::erase_if(closed, [&](const FileEntry& file) { return file.is_closed || keys.contains(file.key); });
    if (closed.empty() || Commit(Keeping(journal_.newest(), keys))) return closed;
    // A commit of ours whose outcome was unknown may have taken the number.
    journal_.Refresh();
    if (journal_.newest().run != run_) break;
  }
  ThrowSuperseded();
}

void Committer::PublishNewest() {
  const int64_t number = journal_.newest().number;
  if (published_ >= number || std::ranges::none_of(journal_.newest().files, &FileEntry::is_closed)) return;
  if (journal_.newest().run != run_) published_ = std::max(published_, ReadNote());
  if (published_ >= number) return;
  if (const auto lost = Publish(journal_.newest(), data_, journal_.store(), runtime_); !lost.empty()) {
    // Another run may have published them long ago, for a reader that takes files away.
    journal_.Refresh();
    if (journal_.newest().number != number || ReadNote() >= number) return;
    const std::string losses = DescribeLosses(lost, data_, journal_);
    if (!accepts_losses_)
      throw Error(ErrorKind::kData, "{}. `lakefeed reset` with --accept-target goes on without them", losses);
    Warn("{}", losses);
  }
  if (journal_.newest().run != run_ || accepts_losses_) AbortUploadsOf(journal_.newest(), data_);
  progress_->Put(kNoteKey, Wrap({{"record", number}}));
  published_ = number;
}

void Committer::Tidy() {
  if (journal_.newest().run == run_ && !std::exchange(is_tidy_, true)) journal_.Tidy();
}

void Committer::ThrowSuperseded() const {
  throw Error(ErrorKind::kSuperseded,
              "another run of the pipeline '{}' has taken over the files in {}, so this one stops; no row was lost or "
              "repeated",
              pipeline_, data_.root().ToString());
}

}  // namespace lakefeed::files
