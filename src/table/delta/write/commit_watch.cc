#include "table/delta/write/commit_watch.h"

#include <atomic>

#include "base/log.h"
#include "base/units.h"
#include "base/work/parallel.h"

namespace lakefeed::delta {
namespace {

// A writer that commits without a condition looks and then puts, so it can overwrite only a young commit.
constexpr size_t kRecentCommitsMax = 32;
constexpr int64_t kRecentMs = kMinuteMs;

// Spark writes it as a number or a string, and leaves it null for a restore by time.
std::optional<int64_t> RestoredVersion(const Json& commit_info) {
  const Json& version = Member(Member(commit_info, "operationParameters"), "version");
  return ParseInteger(version.is_string() ? version.get<std::string>() : DumpJson(version));
}

// A commitInfo may hold anything. A value that is not a time counts as long ago.
int64_t TimeIn(const Json& value) {
  return value.is_number_unsigned() ? std::max<int64_t>(value.get<int64_t>(), 0) : 0;
}

}  // namespace

std::optional<std::string> CommitWatch::Check(const DeltaLog& log, int64_t now_ms, bool all_recent) {
  ReadNewCommits(log);
  if (!undone_from_.empty() && undone_from_.rbegin()->second) {
    return fmt::format("version {} restored the table to before its last commit", undone_from_.rbegin()->first);
  }
  return FindOverwritten(log, now_ms, all_recent).transform([](int64_t version) {
    return fmt::format("its version {} was overwritten by a writer that does not commit conditionally", version);
  });
}

bool CommitWatch::IsRecent(size_t index, int64_t now_ms) const {
  const size_t age = commits_.size() - index;
  return age == 1 || (age <= kRecentCommitsMax && now_ms - commits_[index].time_ms < kRecentMs);
}

Json CommitWatch::RecentCommits(int64_t now_ms) const {
  Json recent = Json::array();
  for (size_t i = 0; i < commits_.size(); ++i) {
    if (IsRecent(i, now_ms)) recent.push_back({commits_[i].version, commits_[i].marker, commits_[i].time_ms});
  }
  return recent;
}

std::optional<int64_t> CommitWatch::FindOverwritten(const DeltaLog& log, int64_t now_ms, bool all_recent) const {
  std::atomic<int64_t> overwritten = -1;
  ParallelFor(commits_.size(), log.store().root().is_local() || !all_recent ? 1 : kRequestConcurrency, [&](size_t i) {
    const std::string key = CommitKey(commits_[i].version);
    const auto text = all_recent || !IsRecent(i, now_ms) ? log.store().Get(key) : std::nullopt;
    if (!text) return;
    bool is_ours = false;
    VisitCommit(*text, log.store().Describe(key), Actions::kOfTable, [&](const std::string& name, Json& body) {
      is_ours |= name == "txn" && Member(body, "appId") == app_id_ && Member(body, "version") == commits_[i].marker;
    });
    // A late run of ours may have put a stray file under a name that a clean-up had freed.
    if (!is_ours && !text->contains(R"("lakefeed":{"appId")")) overwritten = commits_[i].version;
  });
  return overwritten < 0 ? std::nullopt : std::optional(overwritten.load());
}

void CommitWatch::ReadNewCommits(const DeltaLog& log) {
  while (read_through_ < log.snapshot().version) {
    const int64_t version = read_through_ + 1;
    if (const auto text = log.store().Get(CommitKey(version))) {
      Observe(log, version, *text);
      continue;
    }
    const std::vector<ObjectInfo> later = ListLog(log.store(), version + 1, true);
    read_through_ = later.empty() ? log.snapshot().version : VersionOf(later.front().key).value_or(version + 1) - 1;
    if (read_through_ > version) {
      Warn(
          "versions {} to {} of {} were cleaned from its log unseen; if one of them restored the table, it is not "
          "noticed",
          version, read_through_, log.store().root().ToString());
    }
  }
}

void CommitWatch::Observe(const DeltaLog& log, int64_t version, std::string_view text) {
  read_through_ = version;
  bool is_ours = false;
  Json commit_info;
  std::vector<std::string> added;
  size_t carriers_removed = 0;
  VisitCommit(text, log.store().Describe(CommitKey(version)), Actions::kAll, [&](const std::string& name, Json& body) {
    if (name == "txn") is_ours |= Member(body, "appId") == app_id_ && Member(body, "version") == marker_;
    if (name == "add") added.push_back(log.KeyOfPath(body.at("path").get<std::string>()));
    if (name == "remove") carriers_removed += carriers_.erase(log.KeyOfPath(body.at("path").get<std::string>()));
    if (name == "commitInfo") commit_info = std::move(body);
  });
  if (is_ours) {
    base_version_ = version - 1;
    undone_from_.clear();
    for (const Json& commit : Member(Member(commit_info, "lakefeed"), "recent")) {
      if (commit.is_array() && commit.size() >= 3 && commit[0].is_number_integer() && commit[1].is_number_integer())
        commits_.push_back({commit[0], commit[1], TimeIn(commit[2])});
    }
    commits_.push_back({version, marker_, TimeIn(Member(commit_info, "timestamp"))});
  }
  const bool is_restore = Member(commit_info, "operation") == "RESTORE";
  for (const std::string& key : added) {
    if (is_restore ? !past_carriers_.contains(key) : !is_ours && carriers_removed == 0) continue;
    carriers_.insert(key);
    past_carriers_.insert(key);
  }
  if (!is_restore) return;
  if (const auto target = RestoredVersion(commit_info)) {
    const auto later = undone_from_.upper_bound(*target);
    undone_from_[version] = *target <= base_version_ || (later != undone_from_.begin() && std::prev(later)->second);
  } else {
    // A time is in a zone that the log does not record, so go by the files. If none is known, assume the worst.
    undone_from_[version] = carriers_.empty();
  }
}

}  // namespace lakefeed::delta
