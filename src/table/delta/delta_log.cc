#include "table/delta/delta_log.h"

#include <unordered_set>

#include "base/checksum.h"
#include "base/text.h"
#include "base/units.h"
#include "base/work/parallel.h"
#include "storage/meanwhile.h"

namespace lakefeed::delta {
namespace {

// A log clean-up that runs meanwhile can delete files that a listing showed.
constexpr int kLoadAttempts = 4;

}  // namespace

std::optional<int64_t> Snapshot::TransactionVersion(const std::string& app_id) const {
  const auto found = transactions.find(app_id);
  if (found == transactions.end()) return std::nullopt;
  return MemberOr<int64_t>(found->second, "version", 0);
}

std::optional<std::string> Snapshot::Property(std::string_view key) const {
  for (const auto& [name, value] : Member(metadata, "configuration").items()) {
    if (value.is_string() && EqualsIgnoringCase(name, key)) return value.get<std::string>();
  }
  return std::nullopt;
}

bool Snapshot::IsTrue(std::string_view key) const { return EqualsIgnoringCase(Property(key).value_or(""), "true"); }

int64_t Snapshot::DurationMs(std::string_view key, int64_t fallback_ms) const {
  const auto value = Property(key);
  if (!value) return fallback_ms;
  const std::string text = FoldCase(Trim(*value));
  const auto duration = ParseDurationMs(std::string_view(text).substr(text.starts_with("interval") ? 8 : 0));
  if (!duration)
    throw Error(ErrorKind::kConfig, "the table property {} is '{}'; write it like 'interval 30 days'", key, *value);
  return *duration;
}

uint64_t CommitId(std::string_view text) {
  const size_t start = text.starts_with(R"({"commitInfo")") ? 0 : text.find("\n{\"commitInfo\"");
  if (start == std::string_view::npos) return Hash64(text);
  const Json line = TryParseJson(text.substr(start, text.find('\n', start + 1) - start));
  return Member(Member(line, "commitInfo"), "timestamp").is_null() ? Hash64(text) : Hash64(DumpJson(line));
}

bool IsAbsolute(std::string_view path) {
  return path.starts_with('/') || path.starts_with("file:") ||
         (path.contains(":/") && path.find(":/") + 1 == path.find('/') &&
          !path.substr(0, path.find('/')).contains('='));
}

void DeltaLog::Load(int64_t version_max) {
  for (int attempt = 1;; ++attempt) {
    // The log is loaded into a copy, so that a failure leaves this one as it was.
    DeltaLog loaded(*store_);
    loaded.possible_vacuums_ = possible_vacuums_ + 1;
    const auto fault = loaded.TryLoad(version_max, checkpoint_.version < 0);
    if (!fault) {
      *this = std::move(loaded);
      return;
    }
    if (attempt == kLoadAttempts) {
      throw Error(ErrorKind::kData, "the Delta log of {} is damaged: {}; restore the missing files",
                  store_->root().ToString(), *fault);
    }
  }
}

std::optional<std::string> DeltaLog::TryLoad(int64_t version_max, bool may_be_short) {
  auto hinting = Meanwhile(store_->root(), [this] { return ReadCheckpointHint(*store_); });
  const auto whole = may_be_short ? ListShortLog(*store_) : std::nullopt;
  const CheckpointHint hint = hinting.get();
  std::vector<ObjectInfo> listing = whole ? *whole : ListLog(*store_, hint.version, true);
  if (!whole && NewestCheckpoint(listing, version_max).version < 0 && hint.version > 0)
    listing = ListLog(*store_, 0, true);
  checkpoint_ = NewestCheckpoint(listing, version_max);
  if (version_max < INT64_MAX && checkpoint_.version < 0 && !store_->Stat(CommitKey(0)))
    throw VersionCleaned(version_max, store_->root());
  checkpoint_actions_ = hint.actions;
  snapshot_ = {.version = checkpoint_.version};
  try {
    VisitCheckpoint(*store_, checkpoint_, Actions::kOfTable,
                    [this](const std::string& name, Json& body) { Apply(name, body); });
  } catch (const ObjectChanged& change) {
    return change.what();
  }
  if (const auto text = checkpoint_.version < 0 ? std::nullopt : store_->Get(CommitKey(checkpoint_.version))) {
    last_commit_hash_ = Hash64(*text);
    snapshot_.commit_id = CommitId(*text);
    VisitCommit(*text, store_->Describe(CommitKey(checkpoint_.version)), Actions::kOfTable,
                [this](const std::string& name, Json& body) {
                  if (name == "commitInfo") Apply(name, body);
                });
  }

  int64_t newest = -1;
  for (const ObjectInfo& file : listing) {
    if (const int64_t version = VersionOf(file.key).value_or(-1); file.key == CommitKey(version))
      newest = std::min(version, version_max);
  }
  const int concurrency = store_->root().is_local() ? 1 : kRequestConcurrency;
  while (snapshot_.version < newest) {
    std::vector<std::optional<std::string>> commits(std::min<int64_t>(newest - snapshot_.version, concurrency));
    ParallelFor(commits.size(), concurrency, [&](size_t i) {
      commits[i] = store_->Get(CommitKey(snapshot_.version + 1 + static_cast<int64_t>(i)));
    });
    for (const auto& text : commits) {
      if (!text) return fmt::format("version {} is missing", snapshot_.version + 1);
      ApplyCommit(*text);
    }
  }
  if (snapshot_.version >= 0 && (snapshot_.protocol.is_null() || snapshot_.metadata.is_null()))
    return "it has no protocol or no metaData action";
  return std::nullopt;
}

void DeltaLog::Update() {
  if (!last_commit_hash_) return Load();
  auto next =
      Meanwhile(store_->root(), [store = store_, key = CommitKey(snapshot_.version + 1)] { return store->Get(key); });
  if (store_->Get(CommitKey(snapshot_.version)).transform([](const auto& text) { return Hash64(text); }) !=
      last_commit_hash_)
    return Load();
  for (auto text = next.get(); text; text = store_->Get(CommitKey(snapshot_.version + 1))) ApplyCommit(*text);
}

// Whether a commit put at `version` really continues the log. A writer that was paused can take a name that a log
// clean-up has freed, where no reader will look. Clean-ups go from the oldest version up and stop at a checkpoint, so a
// missing predecessor or a checkpoint at or after `version` gives that away.
bool DeltaLog::FollowsOn(int64_t version) const {
  if (version == 0) {
    const auto files = ListShortLog(*store_);
    return files && files->size() == 1 && files->front().key == CommitKey(0);
  }
  auto hint = Meanwhile(store_->root(), [this] { return ReadCheckpointHint(*store_); });
  return store_->Stat(CommitKey(version - 1)) && hint.get().version < version;
}

bool DeltaLog::TryCommit(std::string_view text) {
  const int64_t version = snapshot_.version + 1;
  const bool created = store_->PutIfAbsent(CommitKey(version), text) == PutOutcome::kCreated;
  const bool follows_on = FollowsOn(version);
  if (!follows_on) {
    Load();
  } else if (created) {
    ApplyCommit(text);
  } else {
    Update();
  }
  return created && follows_on;
}

void DeltaLog::AddCheckpoint(Checkpoint checkpoint, int64_t actions) {
  checkpoint_ = std::move(checkpoint);
  checkpoint_actions_ = actions;
}

void DeltaLog::ApplyCommit(std::string_view text) {
  const int64_t version = snapshot_.version + 1;
  const std::string where = store_->Describe(CommitKey(version));
  std::vector<std::pair<std::string, Json>> actions;
  VisitCommit(text, where, Actions::kOfTable,
              [&](const std::string& name, Json& body) { actions.emplace_back(name, std::move(body)); });
  for (auto& [name, body] : actions) Apply(name, body);
  snapshot_.version = version;
  snapshot_.commit_id = CommitId(text);
  last_commit_hash_ = Hash64(text);
}

void DeltaLog::Apply(const std::string& name, Json& body) {
  if (name == "protocol") {
    snapshot_.protocol = std::move(body);
  } else if (name == "metaData") {
    snapshot_.metadata = std::move(body);
  } else if (name == "txn") {
    snapshot_.transactions[MemberOr<std::string>(body, "appId", "")] = body;
  } else if (name == "domainMetadata") {
    const auto domain = MemberOr<std::string>(body, "domain", "");
    snapshot_.domains[domain] = body;
    if (Member(body, "removed") == true) snapshot_.domains.erase(domain);
  } else if (name == "commitInfo") {
    if (Member(body, "inCommitTimestamp").is_number_integer()) snapshot_.commit_timestamp = body["inCommitTimestamp"];
    if (Member(body, "operation") == "VACUUM START" || Member(body, "operation") == "VACUUM END") ++possible_vacuums_;
  }
}

void DeltaLog::VisitFileActions(const ActionVisitor& visit) const {
  const auto identity = [this](const Json& action) {
    const Json& vector = Member(action, "deletionVector");
    std::string id = KeyOfPath(action.at("path").get<std::string>());
    if (vector.is_null()) return id;
    return fmt::format("{}\n{}{}@{}", id, DumpJson(Member(vector, "storageType")),
                       DumpJson(Member(vector, "pathOrInlineDv")), DumpJson(Member(vector, "offset")));
  };
  std::unordered_set<std::string> seen;
  for (int64_t version = snapshot_.version; version > checkpoint_.version; --version) {
    const auto text = store_->Get(CommitKey(version));
    if (!text) throw ObjectChanged(store_->Describe(CommitKey(version)), true);
    // Order within a commit means nothing; where a file is both removed and added, it stays.
    std::vector<Json> removes;
    VisitCommit(*text, store_->Describe(CommitKey(version)), Actions::kOfFiles,
                [&](const std::string& name, Json& body) {
                  if (name == "add" && seen.insert(identity(body)).second) visit(name, body);
                  if (name == "remove") removes.push_back(std::move(body));
                });
    for (Json& remove : removes) {
      if (seen.insert(identity(remove)).second) visit("remove", remove);
    }
  }
  VisitCheckpoint(*store_, checkpoint_, Actions::kOfFiles, [&](const std::string& name, Json& body) {
    if (!seen.contains(identity(body))) visit(name, body);
  });
}

void DeltaLog::Patiently(const std::function<void()>& work) {
  try {
    work();
  } catch (const ObjectChanged&) {
    Load(snapshot_.version);
    work();
  }
}

std::string DeltaLog::PathOf(const Json& action) const {
  const std::string uri = action.at("path");
  return IsAbsolute(uri) ? PercentDecode(uri) : store_->Describe(PercentDecode(uri));
}

std::string DeltaLog::KeyOfPath(std::string_view path) const {
  std::string decoded = PercentDecode(path);
  if (!IsAbsolute(path)) return decoded;
  if (path.starts_with("file:")) decoded.erase(0, 5);
  const Location location = Location::Parse(decoded);
  return store_->root().Contains(location) ? store_->root().RelativePath(location) : location.ToString();
}

}  // namespace lakefeed::delta
