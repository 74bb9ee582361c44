#include "table/delta/restore_watch.h"

#include "base/units.h"

namespace lakefeed::delta {
namespace {

// Spark writes it as a number or a string, and leaves it null for a restore by time.
std::optional<int64_t> RestoredVersion(const Json& commit_info) {
  const Json& version = Member(Member(commit_info, "operationParameters"), "version");
  return ParseInteger(version.is_string() ? version.get<std::string>() : DumpJson(version));
}

}  // namespace

std::optional<int64_t> RestoreWatch::Check(const DeltaLog& log) {
  while (read_through_ < log.snapshot().version) {
    const int64_t version = read_through_ + 1;
    if (const auto text = log.store().Get(CommitKey(version))) {
      Note(log, version, *text);
      continue;
    }
    const std::vector<ObjectInfo> later = ListLog(log.store(), version + 1, true);
    read_through_ = later.empty() ? log.snapshot().version : VersionOf(later.front().key).value_or(version + 1) - 1;
  }
  if (undone_from_.empty() || !undone_from_.rbegin()->second) return std::nullopt;
  return undone_from_.rbegin()->first;
}

void RestoreWatch::Note(const DeltaLog& log, int64_t version, std::string_view text) {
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
