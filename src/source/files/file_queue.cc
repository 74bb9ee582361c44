#include "source/files/file_queue.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <ranges>

#include "base/log.h"
#include "source/files/split_scan.h"

namespace lakefeed {
namespace {

using Status = FileEntry::Status;

// After this many looks, a drain leaves the end of a file that keeps growing for the next run.
constexpr int kLooksMax = 3;

}  // namespace

// The files that one listing or recheck found, grouped by what must happen to them.
struct FileQueue::Sorting {
  int64_t started_ms = 0;
  std::mutex mutex;
  std::deque<QueuedFile> unread;
  std::vector<QueuedFile> changed;
  std::vector<QueuedFile> not_yet;
  std::vector<ObjectInfo> to_dispose_of;
  std::set<std::string> half_read;
  std::atomic<int64_t> known = 0;  // how many of the files the ledger has
};

FileQueue::FileQueue(const FileSourceConfig& config, const FileFinder& finder, FileLedger& ledger, SourceMode mode,
                     const Runtime& runtime)
    : config_(config),
      finder_(finder),
      ledger_(ledger),
      mode_(mode),
      runtime_(runtime),
      disposer_(config, finder.store(), mode != SourceMode::kPreview, runtime) {}

void FileQueue::Resume(int64_t full_listing_ms) {
  full_listing_at_ms_ = full_listing_ms;
  ledger_.Visit([&](std::string_view key, const FileEntry& entry) {
    if (key > last_key_) last_key_ = key;
    if (entry.status == Status::kUnfinished) half_read_.emplace(key);
  });
}

int64_t FileQueue::full_listing_ms() const {
  // A listing that resumes after the last name would miss unsettled files, and waiting ones that sort before it.
  const bool has_stragglers = !unsettled_.empty() || (!waiting_.empty() && waiting_.front().object.key < last_key_);
  return has_stragglers ? 0 : full_listing_at_ms_;
}

Backlog FileQueue::backlog() const {
  Backlog backlog{{{Backlog::kFile, std::ssize(waiting_) + unlisted_.count(Backlog::kFile)}},
                  waiting_bytes_ + unlisted_.bytes};
  for (const QueuedFile& file : waiting_)
    backlog.oldest_ms = std::min(file.object.modified_ms, backlog.oldest_ms.value_or(INT64_MAX));
  return backlog;
}

int64_t FileQueue::UnreadBytes(const ObjectInfo& object) const {
  const FileEntry* const entry = ledger_.Find(object.key);
  // An offset counts inflated bytes, so for a compressed file this is only a guess.
  return entry != nullptr && entry->offset < object.size ? object.size - entry->offset : object.size;
}

int64_t FileQueue::SettlesAt(const ObjectInfo& object) const {
  if (config_.SettleMs() == 0) return INT64_MIN;
  // The file's time may come from a clock that is ahead of ours, and a service may round it down to the second.
  const int64_t modified_ms = object.modified_ms + (finder_.store().root().is_local() ? 0 : kSecondMs);
  const auto known = unsettled_.find(object.key);
  const bool is_known = known != unsettled_.end() && known->second.object.IsSameAs(object);
  return std::min(modified_ms, is_known ? known->second.seen_ms : runtime_.clock->NowMs()) + config_.SettleMs();
}

void FileQueue::SleepUntilSettled(const ObjectInfo& object) const {
  const int64_t now_ms = runtime_.clock->NowMs();
  runtime_.Sleep(std::clamp(SettlesAt(object), now_ms, now_ms + config_.SettleMs()) - now_ms);
}

bool FileQueue::AwaitSettling(const ObjectInfo& object) const {
  SleepUntilSettled(object);
  const auto now = finder_.store().Stat(object.key);
  return now && now->IsSameAs(object);
}

void FileQueue::Refill() {
  while (waiting_.empty()) {
    const bool lists = mode_ == SourceMode::kFollow || !has_listed_;
    if (!lists && unsettled_.empty()) return;
    for (const auto& [key, file] : unsettled_) {
      if (!lists) SleepUntilSettled(file.object);
    }
    Sorting sorting{.started_ms = runtime_.clock->NowMs()};
    lists ? ListInto(sorting) : RecheckUnsettled(sorting, unsettled_.rbegin()->first);
    ResolveChanged(sorting);

    std::set<std::string> still_unsettled;
    for (const QueuedFile& file : sorting.not_yet) Hold(file);
    for (const QueuedFile& file : sorting.not_yet) still_unsettled.insert(file.object.key);
    std::erase_if(unsettled_, [&](const auto& known) { return !still_unsettled.contains(known.first); });
    waiting_ = std::move(sorting.unread);
    std::ranges::sort(waiting_, {}, [](const QueuedFile& file) -> const std::string& { return file.object.key; });
    if (config_.order == FileOrder::kByTime)
      std::ranges::stable_sort(waiting_, {}, [](const QueuedFile& file) { return file.object.modified_ms; });
    for (QueuedFile& file : waiting_) waiting_bytes_ += file.unread_bytes = UnreadBytes(file.object);
    for (const ObjectInfo& object : sorting.to_dispose_of) disposer_.Hold(object);
    if (mode_ == SourceMode::kFollow) return;
  }
}

void FileQueue::ListInto(Sorting& sorting) {
  const int64_t since_full_ms = sorting.started_ms - full_listing_at_ms_;
  const bool is_full = !config_.ordered_names || since_full_ms >= config_.full_listing_ms || since_full_ms < 0;
  const int64_t started_ms = SteadyMs();
  const int64_t retries = runtime_.retries->Read().retries;
  finder_.Find(is_full ? "" : last_key_, [&](ObjectInfo object) { Sort(std::move(object), sorting); });
  // An outage, or a pause of this process, says nothing of what a listing costs, and must not cause a long pause.
  if (runtime_.retries->Read().retries == retries)
    listing_ms_ = std::min(SteadyMs() - started_ms, has_listed_ ? 2 * listing_ms_ + kSecondMs : INT64_MAX);
  has_listed_ = true;
  if (is_full) {
    full_listing_at_ms_ = sorting.started_ms;
    has_lost_files_ =
        sorting.known > 0 &&
        sorting.known < std::ranges::fold_left(ledger_.CountFiles({}) | std::views::values, 0L, std::plus());
  } else {
    RecheckUnsettled(sorting, last_key_);
  }
  ReportVanished(sorting);
}

void FileQueue::RecheckUnsettled(Sorting& sorting, const std::string& up_to_key) {
  std::set<std::string> keys = half_read_;
  for (const auto& [key, file] : unsettled_) keys.insert(key);
  if (config_.ordered_names && !last_key_.empty()) keys.insert(last_key_);  // the one that may still grow
  for (const std::string& key : keys) {
    if (key > up_to_key) break;
    if (auto object = finder_.store().Stat(key)) Sort(std::move(*object), sorting);
  }
}

void FileQueue::Sort(ObjectInfo object, Sorting& sorting) const {
  const FileEntry* const entry = ledger_.Find(object.key);
  if (entry != nullptr) ++sorting.known;
  const bool is_same = entry != nullptr && entry->Identifies(object);
  const bool is_done = is_same && entry->status != Status::kUnfinished;
  if (is_done && (!disposer_.is_active() || entry->status != Status::kLoaded)) return;

  const auto known = unsettled_.find(object.key);
  const bool settled = SettlesAt(object) <= sorting.started_ms;
  const bool seen_as_it_is = known != unsettled_.end() && known->second.object.IsSameAs(object);
  QueuedFile file{
      .object = std::move(object), .settled = settled, .looks = known == unsettled_.end() ? 0 : known->second.looks};
  const std::scoped_lock lock(sorting.mutex);
  if (entry != nullptr && entry->status == Status::kUnfinished) sorting.half_read.insert(file.object.key);
  if (!settled && (is_done || seen_as_it_is)) {
    sorting.not_yet.push_back(std::move(file));
  } else if (is_done) {
    sorting.to_dispose_of.push_back(std::move(file.object));
  } else if (entry != nullptr && !is_same) {
    sorting.changed.push_back(std::move(file));
  } else {
    sorting.unread.push_back(std::move(file));
  }
}

std::optional<FileEntry> FileQueue::Verify(const ObjectInfo& object) const {
  const FileEntry& entry = *ledger_.Find(object.key);
  if (char byte = 0; entry.awaits_return() && object.size > 0) finder_.store().Open(object)->ReadAt(0, {&byte, 1});
  // Where loaded files are taken away, a name that comes back is another file.
  const bool may_be_another = config_.after_load != AfterLoad::kKeep && entry.status == Status::kLoaded &&
                              !unsettled_.contains(object.key) && entry.birth != object.birth;
  const bool may_have_grown = object.created_ms && *object.created_ms <= entry.modified_ms && object.size > entry.size;
  if (!may_be_another || may_have_grown) {
    if (auto verified = Reverify(finder_.store(), object, entry, config_); verified || !may_be_another) return verified;
  }
  FileEntry another;
  another.Identify(object);
  return another;
}

void FileQueue::ResolveChanged(Sorting& sorting) {
  std::vector<std::optional<FileEntry>> verified(sorting.changed.size());
  std::vector<char> is_archived(verified.size());
  const int64_t started_ms = SteadyMs();
  ParallelFor(verified.size(), runtime_.threads, [&](size_t i) {
    runtime_.ThrowIfStopped();
    QueuedFile& file = sorting.changed[i];
    try {
      verified[i] = Verify(file.object);
    } catch (const ObjectArchived& archived) {
      is_archived[i] = 1;
      if (!ledger_.Find(file.object.key)->awaits_return()) WarnOnce(archived.what());
    } catch (const ObjectChanged&) {
      file.settled = false;
    } catch (const DamagedFile&) {
      verified[i].reset();
    }
  });
  // Each listing tries every archived file again, so that time counts towards the cost of a listing.
  if (std::ranges::contains(is_archived, 1)) listing_ms_ += SteadyMs() - started_ms;
  for (size_t i = 0; i < verified.size(); ++i) {
    const QueuedFile& file = sorting.changed[i];
    if (is_archived[i] != 0) continue;
    if (const auto& entry = verified[i]) {
      Record(file.object.key, *entry);
      if (entry->status == Status::kUnfinished) sorting.unread.push_back(file);
    } else if (file.settled) {
      OnReplaced(file, sorting);
    } else {
      sorting.not_yet.push_back(file);  // it may be in the middle of being rewritten with the same bytes
    }
  }
}

void FileQueue::OnReplaced(const QueuedFile& file, Sorting& sorting) {
  FileEntry entry = *ledger_.Find(file.object.key);
  const std::string where = finder_.store().Describe(file.object.key);
  if (config_.changed_files == ChangedFiles::kFail && !config_.use.is_reloaded) {
    throw Error(ErrorKind::kData,
                "{} was replaced by other bytes after {}; put the old file back, or set `changed_files` to warn (keep "
                "the table as it is) or reload (add all of the file's rows, so that some may repeat)",
                where,
                entry.status == Status::kSkipped ? "`start` or an import passed over it"
                                                 : CountOf(entry.rows, "row") + " from it had been loaded");
  }
  if (config_.changed_files == ChangedFiles::kReload || config_.use.is_reloaded) {
    if (!config_.use.is_reloaded) {
      Warn("{} was replaced by other bytes, and is loaded again; the {} from before stay in the table{}", where,
           CountOf(entry.rows, "row"), config_.use.is_ordered ? ", unless their keys come again" : "");
    }
    entry = {};
    sorting.unread.push_back(file);
  } else {
    Warn("{} was replaced by other bytes, which are not loaded", where);
    if (entry.status != Status::kSkipped) entry.status = Status::kAbandoned;
    half_read_.erase(file.object.key);
  }
  entry.Identify(file.object);
  Record(file.object.key, entry);
}

void FileQueue::Record(const std::string& key, const FileEntry& entry) {
  ledger_.Put(key, entry);
  if (mode_ != SourceMode::kFollow) recorded_.emplace_back(key, entry);
}

void FileQueue::Hold(const QueuedFile& file) {
  if (mode_ != SourceMode::kFollow && file.looks >= kLooksMax) {
    Info("{} is still being written; the rest of it is left for the next run",
         finder_.store().Describe(file.object.key));
    unsettled_.erase(file.object.key);
    return;
  }
  Unsettled& known = unsettled_[file.object.key];
  const int64_t now_ms = runtime_.clock->NowMs();
  // The clock may have stepped back.
  if (!known.object.IsSameAs(file.object) || known.seen_ms > now_ms) known = {file.object, now_ms};
  known.looks = file.looks + 1;
}

void FileQueue::ReportVanished(const Sorting& sorting) {
  for (const std::string& key : std::exchange(half_read_, sorting.half_read)) {
    FileEntry entry = *ledger_.Find(key);
    if (sorting.half_read.contains(key) || entry.status != Status::kUnfinished) continue;
    Warn("{} is gone before it was read to its end; {} from it had been loaded", finder_.store().Describe(key),
         CountOf(entry.rows, "row"));
    entry.status = Status::kAbandoned;
    entry.AwaitReturn();
    Record(key, entry);
  }
}

void FileQueue::Advance(const std::vector<Outcome>& outcomes) {
  waiting_.erase(waiting_.begin(), waiting_.begin() + std::ssize(outcomes));
  recorded_.clear();
  for (const auto& [file, look_again, vanished] : outcomes | std::views::reverse) {
    waiting_bytes_ -= file.unread_bytes;
    if (vanished) continue;
    const FileEntry* const entry = ledger_.Find(file.object.key);
    const bool is_unfinished = entry != nullptr && entry->status == Status::kUnfinished;
    const bool is_loaded = entry != nullptr && entry->status == Status::kLoaded && entry->Identifies(file.object);
    if (entry != nullptr) last_key_ = std::max(last_key_, file.object.key);
    is_unfinished ? void(half_read_.insert(file.object.key)) : void(half_read_.erase(file.object.key));
    if (look_again || (is_loaded && !file.settled && disposer_.is_active())) {
      Hold(file);
    } else if (is_unfinished) {
      waiting_.push_front(file);
      waiting_bytes_ += waiting_.front().unread_bytes = UnreadBytes(file.object);
    } else if (is_loaded) {
      disposer_.Hold(file.object);
    }
  }
}

FileQueue::Remainder FileQueue::RemainderAfter(size_t files) const {
  Remainder remainder{backlog(), full_listing_ms(), recorded_};
  for (size_t i = 0; i < files; ++i) remainder.backlog.Add({{{Backlog::kFile, -1}}, -waiting_[i].unread_bytes});
  return remainder;
}

void FileQueue::Restore(std::deque<QueuedFile> files, Remainder remainder) {
  waiting_ = std::move(files);
  for (const QueuedFile& file : waiting_) waiting_bytes_ += file.unread_bytes;
  unlisted_ = remainder.backlog;
  full_listing_at_ms_ = remainder.full_listing_ms;
  recorded_ = std::move(remainder.recorded);
  for (const auto& [key, entry] : recorded_) ledger_.Put(key, entry);
}

void FileQueue::Clear() {
  waiting_.clear();
  waiting_bytes_ = 0;
}

}  // namespace lakefeed
