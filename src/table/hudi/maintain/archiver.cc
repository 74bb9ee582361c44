#include "table/hudi/maintain/archiver.h"

#include <algorithm>

#include "base/json.h"
#include "base/log.h"
#include "table/hudi/commit_metadata.h"
#include "table/hudi/file_slices.h"
#include "table/hudi/maintain/archive_writer.h"
#include "table/hudi/write/table_lock.h"
#include "table/hudi/write/write_rules.h"

namespace lakefeed::hudi {
namespace {

constexpr size_t kBacklogWorthAWarning = 200;
// A backlog goes in steps, which bounds the memory and the time under the lock.
constexpr size_t kInstantsAtOnceMax = 1000;
constexpr int64_t kCheckpointLifeMs = 7 * kDayMs;

size_t KeptMax(const TableConfig& options) { return options.Number("hoodie.keep.max.commits", 30); }
size_t KeptMin(const TableConfig& options) {
  return options.Number("hoodie.keep.min.commits", std::min<int64_t>(20, static_cast<int64_t>(KeptMax(options)) - 1));
}

// Whether the newest commit makes an older one's checkpoint needless. Hudi Streamer reads only the newest commit that
// has a checkpoint of its own.
bool Supersedes(const Json& newest, const std::string& key) {
  return key.contains("streamer.checkpoint.") && !(ExtraOf(newest, "deltastreamer.checkpoint.key").empty() &&
                                                   ExtraOf(newest, "streamer.checkpoint.key.v2").empty());
}

}  // namespace

void Archiver::RequireSound(const TableConfig& options) {
  if (!options.IsTrue("hoodie.archive.automatic", true) ||
      (KeptMin(options) >= 1 && KeptMin(options) < KeptMax(options)))
    return;
  throw Error(ErrorKind::kConfig,
              "hoodie.keep.min.commits must be at least 1, and less than hoodie.keep.max.commits, which is {}",
              KeptMax(options));
}

void Archiver::ArchiveIfDue(const TableConfig& options, const std::function<void()>& refresh) {
  RequireSound(options);
  // A metadata table depends on the active timeline too, so archiving is left to the engine that maintains it.
  if (!options.IsTrue("hoodie.archive.automatic", true) || Choose(options).empty() || HasMetadataTable(timeline_))
    return;
  ObjectStore& store = timeline_.store();
  const TableLock lock(store, access_, options, runtime_);
  refresh();
  const std::vector<Instant> instants = Choose(options);
  if (instants.empty() || !AddToArchive(timeline_, instants)) return;
  // No instant may look pending, and none may leave before an older one.
  ParallelFor(instants.size(), store.root().is_local() ? 1 : kRequestConcurrency, [&](size_t i) {
    for (const std::string& key : {instants[i].requested_key, instants[i].inflight_key}) {
      if (!key.empty()) store.Delete(key);
    }
  });
  for (const Instant& instant : instants) store.Delete(instant.completed_key);
  refresh();
}

std::vector<Instant> Archiver::Choose(const TableConfig& options) {
  std::vector<const Instant*> completed;
  for (const auto& [time, write] : timeline_.writes()) {
    if (write.is_completed()) completed.push_back(&write);
  }
  std::vector<Instant> chosen;
  if (completed.size() <= KeptMax(options)) return chosen;
  for (size_t i = 0; i < std::min(completed.size() - KeptMin(options), kInstantsAtOnceMax); ++i) {
    const std::string reason = ReasonToKeep(*completed[i], *completed[i + 1]);
    if (!reason.empty() && completed.size() - i > KeptMax(options) + kBacklogWorthAWarning)
      WarnOnce(fmt::format("the timeline of {} cannot be archived, so commits will get slower: {}",
                           timeline_.store().root().ToString(), reason));
    if (!reason.empty()) break;
    chosen.push_back(*completed[i]);
  }
  const std::string last = chosen.empty() ? "" : chosen.back().time;
  for (const Instant& service : timeline_.services()) {
    if ((service.action == "clean" || service.action == "rollback") && service.is_completed() && service.time < last)
      chosen.push_back(service);
  }
  std::ranges::sort(chosen, {}, &Instant::time);
  return chosen;
}

std::string Archiver::ReasonToKeep(const Instant& write, const Instant& next) {
  // Files older than the first completed instant count as committed.
  for (const auto& [time, other] : timeline_.writes()) {
    if (time >= next.time) break;
    if (!other.is_completed())
      return fmt::format("the instant {} is pending; let its writer finish, or roll it back with Hudi", time);
  }
  for (const Instant& service : timeline_.services()) {
    if (service.action == "savepoint" && service.time <= write.time)
      return fmt::format("the instant {} has a savepoint; delete that with Hudi", service.time);
    if (!service.is_completed() && service.action != "clean")
      return fmt::format("the {} {} is pending; let Hudi finish it", service.action, service.time);
  }
  if (write.replaces() && ReplacedFilesRemain(write))
    return fmt::format(
        "the files that the instant {} replaced are still there; run `lakefeed maintain` with --expire, or Hudi's "
        "cleaner",
        write.time);
  // Hudi's streaming writers find their place only on the active timeline, and start over if it is not there.
  if (runtime_.clock->NowMs() - ParseInstant(write.time).value_or(0) < kCheckpointLifeMs) {
    const Json& newest = timeline_.Summary(timeline_.writes().at(timeline_.end()).completed_key);
    for (const auto& extra : Member(timeline_.Summary(write.completed_key), "extraMetadata").items()) {
      if (extra.key().contains("checkpoint") && !Supersedes(newest, extra.key()))
        return fmt::format("the instant {} holds another writer's checkpoint, which is kept there for 7 days",
                           write.time);
    }
  }
  return "";
}

bool Archiver::ReplacedFilesRemain(const Instant& write) {
  ObjectStore& store = timeline_.store();
  if (remaining_.first == write.time && store.Stat(remaining_.second)) return true;
  remaining_ = {};
  const Json commit = timeline_.ReadDetails(write.completed_key).value_or(Json());
  for (const auto& [partition, ids] : Member(commit, "partitionToReplaceFileIds").items()) {
    const std::set<Json> replaced(ids.begin(), ids.end());
    store.List(
        {.folder = partition.empty() ? "" : partition + "/", .on_folder = [](const std::string&) {}, .keys_only = true},
        [&](const ObjectInfo& object) {
          if (const auto name = FileName::Parse(BaseName(object.key)); name && replaced.contains(name->id))
            remaining_ = {write.time, object.key};
        });
    if (!remaining_.first.empty()) return true;
  }
  return false;
}

}  // namespace lakefeed::hudi
