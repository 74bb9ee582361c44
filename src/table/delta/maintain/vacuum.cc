#include "table/delta/maintain/vacuum.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/units.h"
#include "table/delta/deletion_vector.h"
#include "table/delta/protocol.h"

namespace lakefeed::delta {
namespace {

// The candidates for deletion: all of a table's files, until something shows that it needs them. They are matched by
// file name alone, since an absolute path may spell the table's root in another way.
class Suspects {
 public:
  explicit Suspects(DeltaLog& log) : log_(log) {
    for (ObjectInfo& file : ListTableFiles(log.store())) {
      const std::string name(BaseName(file.key));
      if (name.ends_with(".parquet") || (name.starts_with(kVectorFilePrefix) && name.ends_with(".bin")))
        files_.emplace(name, std::move(file));
    }
    log.Load();
    RequireKnownFeatures(log.snapshot(), log.store().root().ToString());
  }

  std::vector<std::string> NamesIn(const Json& action) const {
    std::vector<std::string> names = {std::string(BaseName(log_.PathOf(action)))};
    if (const Json& vector = Member(action, "deletionVector"); !vector.is_null())
      names.emplace_back(BaseName(VectorPath(vector, log_.store().root())));
    return names;
  }

  // Removes the files that an action names from the candidates. True if any of them was a candidate.
  bool Clear(const Json& action) {
    size_t cleared = 0;
    for (const std::string& name : NamesIn(action)) cleared += files_.erase(name);
    return cleared > 0;
  }

  void ClearIf(const std::function<bool(const ObjectInfo&)>& test) {
    std::erase_if(files_, [&](const auto& file) { return test(file.second); });
  }

  bool Any(const std::function<bool(const ObjectInfo&)>& test) const {
    return std::ranges::any_of(files_ | std::views::values, test);
  }

  static bool IsInFeed(const ObjectInfo& file) { return file.key.starts_with(kFeedFolder); }

  // Visits the commits that are still in the log, oldest first, while `goes_on` says so.
  void VisitCommits(int64_t from_ms, const std::function<bool(const ObjectInfo&)>& goes_on,
                    const ActionVisitor& visit) const {
    for (const ObjectInfo& commit : ListLog(log_.store(), 0, false)) {
      if (commit.key != CommitKey(VersionOf(commit.key).value_or(-1)) || commit.modified_ms < from_ms) continue;
      if (files_.empty() || !goes_on(commit)) return;
      VisitCommit(log_.store().Get(commit.key).value_or(""), log_.store().Describe(commit.key), Actions::kAll,
                  [&](const std::string& name, Json& body) {
                    if (name == "add" || name == "remove" || name == "cdc") visit(name, body);
                  });
    }
  }

  std::vector<Leftover> Rest() const {
    std::vector<Leftover> rest;
    rest.reserve(files_.size());
    for (const auto& [name, file] : files_) rest.push_back(LeftoverOf(log_.store(), file));
    return rest;
  }

 private:
  const DeltaLog& log_;
  std::multimap<std::string, ObjectInfo> files_;
};

}  // namespace

std::vector<Leftover> FindExpired(DeltaLog& log, int64_t before_ms, int64_t now_ms) {
  Suspects suspects(log);
  const int64_t tombstones_from_ms = now_ms - log.snapshot().DurationMs(kTombstoneAgeProperty, 7 * kDayMs);
  std::set<std::string, std::less<>> removed;
  log.VisitFileActions([&](const std::string& name, Json& action) {
    if (name == "add" || MemberOr<int64_t>(action, "deletionTimestamp", 0) > before_ms) {
      suspects.Clear(action);
    } else {
      removed.insert_range(suspects.NamesIn(action));
    }
  });
  suspects.ClearIf([&](const ObjectInfo& file) {
    if (removed.contains(BaseName(file.key))) return false;
    return file.modified_ms > (Suspects::IsInFeed(file) ? before_ms : std::min(before_ms, tombstones_from_ms));
  });
  // Checkpoints hold neither the change feed nor old tombstones, so commits are read too. The search for needed change
  // feed files ends at the first commit that has some and names no candidate.
  bool knows_feed = !suspects.Any(Suspects::IsInFeed);
  int64_t suspects_met = 0;
  int64_t feed_met = 0;
  const auto goes_on = [&](const ObjectInfo& commit) {
    knows_feed |= std::exchange(feed_met, 0) > 0 && suspects_met == 0;
    suspects_met = 0;
    return !knows_feed || commit.modified_ms < tombstones_from_ms + kHourMs;
  };
  suspects.VisitCommits(before_ms + 1, goes_on, [&](const std::string& name, Json& action) {
    feed_met += name == "cdc" ? 1 : 0;
    suspects_met += suspects.Clear(action) ? 1 : 0;
  });
  // What the log never named may be anyone's, such as a file that lay in the folder before the table was made.
  const auto is_unclaimed = [&](const ObjectInfo& file) {
    return !Suspects::IsInFeed(file) && file.key.ends_with(".parquet") && !removed.contains(BaseName(file.key));
  };
  suspects.VisitCommits(
      INT64_MIN,
      [&](const ObjectInfo& commit) { return commit.modified_ms <= before_ms && suspects.Any(is_unclaimed); },
      [&](const std::string&, Json& action) { removed.insert_range(suspects.NamesIn(action)); });
  suspects.ClearIf(is_unclaimed);
  return suspects.Rest();
}

std::vector<Leftover> FindUnnamed(DeltaLog& log) {
  Suspects suspects(log);
  const auto clear = [&](const std::string&, Json& action) { suspects.Clear(action); };
  log.VisitFileActions(clear);
  suspects.VisitCommits(INT64_MIN, [](const ObjectInfo&) { return true; }, clear);
  return suspects.Rest();
}

}  // namespace lakefeed::delta
