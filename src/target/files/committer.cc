#include "target/files/committer.h"

#include <algorithm>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "target/files/publish.h"

namespace lakefeed::files {
namespace {

constexpr std::string_view kWatermarkKey = "published.json";
constexpr int kTakeoversMax = 20;

bool HasOpenFiles(const Record& record) { return !std::ranges::all_of(record.files, &FileEntry::is_closed); }

// A copy of the record that lists only the open files with these keys.
Record Keeping(Record record, const std::set<std::string>& keys) {
  std::erase_if(record.files, [&](const FileEntry& file) { return file.is_closed || !keys.contains(file.key); });
  return record;
}

}  // namespace

Committer::Committer(Journal& journal, ObjectStore& data, const std::string& pipeline, const Runtime& runtime)
    : journal_(journal), data_(data), pipeline_(pipeline), runtime_(runtime), run_(runtime.random->Next()) {}

Committer::Watermark Committer::DecodeWatermark(const std::optional<std::string>& bytes) const {
  if (!bytes) return {};
  const std::string where = progress_->Describe(kWatermarkKey);
  try {
    const Json body = kStored.Unseal(*bytes, where);
    Watermark watermark{body.at("record")};
    for (const Json& key : Member(body, "owed")) watermark.owed.insert(PercentDecode(key.get<std::string>()));
    return watermark;
  } catch (const DamagedFile& damage) {
    throw Error(ErrorKind::kData,
                "{}, which tells what has been published, is damaged: {}. Restore it; or delete it, which may repeat "
                "the rows of the last commit if a reader has taken its files away",
                where, damage.what());
  }
}

Committer::Watermark Committer::ReadWatermark() const { return DecodeWatermark(progress_->Get(kWatermarkKey)); }

// The watermark only moves forward, so a run that was paused cannot set it back.
void Committer::AdvanceWatermark(const Watermark& reached) {
  UpdateObject(*progress_, kWatermarkKey, [&](const std::optional<std::string>& bytes) -> std::optional<std::string> {
    const Watermark stored = DecodeWatermark(bytes);
    Json body = {{"record", reached.record}};
    for (const std::string& key : reached.owed) {
      if (stored.record < reached.record || stored.owed.contains(key))
        body["owed"].push_back(PercentEncode(key, "-._/="));
    }
    const bool is_news = stored.record < reached.record ||
                         (stored.record == reached.record && Member(body, "owed").size() < stored.owed.size());
    return is_news ? std::optional(kStored.Seal(body)) : std::nullopt;
  });
}

bool Committer::IsNewestPublished() const {
  return published_ == journal_.newest().number || std::ranges::none_of(journal_.newest().files, &FileEntry::is_closed);
}

std::vector<FileEntry> Committer::OwedFiles() const {
  if (IsNewestPublished()) return {};
  const Watermark watermark = ReadWatermark();
  const int64_t number = journal_.newest().number;
  std::vector<FileEntry> files = journal_.newest().files;
  std::erase_if(files, [&](const FileEntry& file) {
    return !file.is_closed || watermark.record > number ||
           (watermark.record == number && !watermark.owed.contains(file.key));
  });
  return files;
}

void Committer::Recover() {
  for (int tries = 0; tries < kTakeoversMax; ++tries) {
    const int64_t published = ReadWatermark().record;
    journal_.Refresh();
    if (published > journal_.newest().number && !accepts_losses_) {
      throw Error(ErrorKind::kData,
                  "the pipeline '{}' has published record {}, which is no longer in {}. Restore it; or run `lakefeed "
                  "reset` with --accept-target, which may repeat or miss the rows of the last batches",
                  pipeline_, published, journal_.store().root().ToString());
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
  next.number = (accepts_losses_ ? std::max(base, ReadWatermark().record) : base) + 1;
  next.run = run_;
  if (!journal_.Append(std::move(next))) return false;
  has_open_files_ = HasOpenFiles(journal_.newest());
  PublishNewest();
  return true;
}

std::vector<FileEntry> Committer::CloseAllBut(const std::set<std::string>& keys) {
  for (int tries = 0; tries < kTakeoversMax; ++tries) {
    RequireOwnFiles();
    PublishNewest();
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
  if (const std::vector<FileEntry> files = OwedFiles(); !files.empty()) {
    const auto [owed, lost, failure] = Publish(files, data_, journal_.store(), runtime_);
    if (!owed.empty() && owed.size() < files.size()) AdvanceWatermark({number, {owed.begin(), owed.end()}});
    if (failure) std::rethrow_exception(failure);
    if (!lost.empty()) {
      // Another run may have published them long ago, for a reader that takes files away.
      journal_.Refresh();
      if (journal_.newest().number != number || OwedFiles().empty()) return;
      const std::string losses = DescribeLosses(lost, data_, journal_);
      if (!accepts_losses_)
        throw Error(ErrorKind::kData, "{}. `lakefeed reset` with --accept-target goes on without them", losses);
      Warn("{}", losses);
    }
    if (journal_.newest().run != run_ || !lost.empty()) AbortUploadsOf(files, data_);
    AdvanceWatermark({number});
  }
  published_ = number;
}

void Committer::RemoveGarbage() {
  const Record& newest = journal_.newest();
  if (newest.run == run_ && IsNewestPublished() && std::exchange(collected_, newest.number) != newest.number)
    journal_.RemoveGarbage();
}

void Committer::ThrowSuperseded() const {
  throw Error(ErrorKind::kSuperseded,
              "another run of the pipeline '{}' has taken over the files in {}, so this one stops; no row was lost or "
              "repeated",
              pipeline_, data_.root().ToString());
}

}  // namespace lakefeed::files
