#include "table/hudi/write/table_lock.h"

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"

namespace lakefeed::hudi {
namespace {

constexpr const char* kFileName = "lock";
constexpr const char* kLeaseKey = ".hoodie/.locks/table_lock.json";
constexpr const char* kExpiryKey = "hoodie.write.lock.filesystem.expire";
constexpr const char* kWaitKey = "hoodie.write.lock.wait_time_ms";
constexpr std::string_view kOwnerPrefix = "lakefeed-";
// The lifetime of our own locks, and of the one that Hudi sets up by itself in .aux.
constexpr int64_t kLifeMs = kMinuteMs;
constexpr int64_t kClockDriftMs = 500;
constexpr int64_t kPollMs = 100;

std::string LeaseText(const std::string& owner, int64_t until_ms, bool is_released) {
  return DumpJson({{"expired", is_released}, {"validUntil", until_ms}, {"owner", owner}});
}

std::string OwnerOf(const std::optional<std::string>& text) {
  const Json lock = TryParseJson(text.value_or(""));
  return Member(lock, "owner").is_string() ? lock["owner"] : "";
}

}  // namespace

TableLock::Provider TableLock::ProviderOf(const TableConfig& options) {
  const std::string name = options.Text("hoodie.write.lock.provider");
  const std::string provider = name.substr(name.rfind('.') + 1);
  if (provider == "FileSystemBasedLockProvider") return Provider::kFile;
  if (provider == "StorageBasedLockProvider") return Provider::kLease;
  if (provider.empty() || provider == "InProcessLockProvider") return Provider::kNone;
  throw Error(ErrorKind::kConfig,
              "lakefeed cannot take the lock of {}; set hoodie.write.lock.provider, here and in the table's other "
              "writers, to Hudi's FileSystemBasedLockProvider or StorageBasedLockProvider",
              Excerpt(name));
}

void TableLock::RequireSupported(const TableConfig& options) {
  ProviderOf(options);
  for (const char* key : {kExpiryKey, kWaitKey}) options.Number(key, 0);
}

TableLock::TableLock(ObjectStore& table, FileAccess& access, const TableConfig& options, const Runtime& runtime)
    : table_(table),
      runtime_(runtime),
      provider_(ProviderOf(options)),
      folder_(
          access.StoreAt(access.Locate(options.Text("hoodie.write.lock.filesystem.path", table.Describe(".hoodie"))))),
      file_life_ms_(options.Number(kExpiryKey, 0) * kMinuteMs),
      owner_(fmt::format("{}{}", kOwnerPrefix, runtime.random->NextUuid())) {
  const int64_t wait_ms = options.Number(kWaitKey, 2 * kLifeMs);
  for (int64_t started_ms = runtime.clock->NowMs();; runtime.Sleep(kPollMs)) {
    taken_ms_ = runtime.clock->NowMs();
    started_ms = std::min(started_ms, taken_ms_);  // the clock may have stepped back
    const std::string held = provider_ == Provider::kNone ? FindOthers() : TryToTake();
    if (held.empty()) return;
    if (taken_ms_ - started_ms < wait_ms) continue;
    throw Error(ErrorKind::kUnavailable,
                "another writer has held the table's lock {} for {}; try again later, or delete that file if its "
                "writer is dead",
                held, FormatDuration(wait_ms));
  }
}

TableLock::~TableLock() {
  try {
    if (provider_ == Provider::kFile && OwnerOf(folder_->Get(kFileName)) == owner_) folder_->Delete(kFileName);
    if (provider_ != Provider::kLease) return;
    const std::string released = LeaseText(owner_, taken_ms_ + kLifeMs, true);
    UpdateObject(table_, kLeaseKey, [&](const std::optional<std::string>& text) {
      return OwnerOf(text) == owner_ && text != released ? std::optional(released) : std::nullopt;
    });
  } catch (const std::exception& error) {
    ReportFailure("the table's lock is left to expire", error);
  }
}

bool TableLock::is_held() const {
  const int64_t age_ms = runtime_.clock->NowMs() - taken_ms_;
  return provider_ == Provider::kNone || (age_ms >= 0 && age_ms < kLifeMs / 2);
}

std::string TableLock::TryToTake() {
  const std::string ours = LeaseText(owner_, taken_ms_ + kLifeMs, false);
  if (provider_ == Provider::kFile) {
    if (CreateObject(*folder_, kFileName, ours)) return "";
    const auto seen = folder_->Stat(kFileName);
    if (seen && !IsFileHeld(*folder_, kFileName, file_life_ms_) &&
        folder_->PutIfUnchanged(*seen, ours) == PutOutcome::kCreated)
      return "";
    return folder_->Describe(kFileName);
  }
  bool is_taken = false;
  UpdateObject(table_, kLeaseKey, [&](const std::optional<std::string>& text) {
    is_taken = text != ours && IsLeaseHeld(text);
    return is_taken || text == ours ? std::nullopt : std::optional(ours);
  });
  return is_taken ? table_.Describe(kLeaseKey) : "";
}

std::string TableLock::FindOthers() const {
  const std::string automatic = fmt::format(".hoodie/.aux/{}", kFileName);
  if (IsFileHeld(*folder_, kFileName, file_life_ms_)) return folder_->Describe(kFileName);
  if (IsFileHeld(table_, automatic, kLifeMs)) return table_.Describe(automatic);
  return IsLeaseHeld(table_.Get(kLeaseKey)) ? table_.Describe(kLeaseKey) : "";
}

bool TableLock::IsFileHeld(ObjectStore& store, const std::string& key, int64_t life_ms) const {
  const auto file = store.Stat(key);
  if (!file) return false;
  if (const auto text = store.Get(key); OwnerOf(text).starts_with(kOwnerPrefix)) return IsLeaseHeld(text);
  return life_ms == 0 || runtime_.clock->NowMs() - file->modified_ms <= life_ms;
}

bool TableLock::IsLeaseHeld(const std::optional<std::string>& text) const {
  if (!text) return false;
  const Json lease = TryParseJson(*text);
  const Json& until_ms = Member(lease, "validUntil");
  return Member(lease, "expired") != true &&
         (!until_ms.is_number() || until_ms > runtime_.clock->NowMs() - kClockDriftMs);
}

}  // namespace lakefeed::hudi
