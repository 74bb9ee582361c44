#include "target/files/journal.h"

#include <algorithm>
#include <set>

#include "base/checksum.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "base/work/parallel.h"
#include "target/files/file_names.h"

namespace lakefeed::files {
namespace {

constexpr std::string_view kIntentSuffix = ".begun";
constexpr std::string_view kInputsFolder = "inputs/";

constexpr int64_t kRecordsKept = 3;
constexpr int64_t kBatchesBetweenInputRemovals = 16;

std::string InputsKey(Attempt attempt) { return fmt::format("{}{}.json", kInputsFolder, attempt.Name()); }

// Returns null if the object is gone or, with a warning, if it is damaged. Only for objects on which no row depends.
Json ReadIfSound(ObjectStore& store, const std::string& key, std::string_view consequence) {
  const auto bytes = store.Get(key);
  try {
    return bytes ? kStored.Unseal(*bytes, store.Describe(key)) : Json();
  } catch (const DamagedFile& damage) {
    Warn("{} is damaged: {}. {}", store.Describe(key), damage.what(), consequence);
    return {};
  }
}

}  // namespace

void Journal::Refresh() {
  const auto entry = log_.ReadNewest(newest_.number);
  if (log_.highest() < 0) newest_ = {};
  if (!entry) return;
  try {
    Record record = DecodeRecord(entry->bytes);
    if (record.number != entry->number) throw DamagedFile("it has another number inside");
    newest_ = std::move(record);
  } catch (const DamagedFile& damage) {
    throw Error(ErrorKind::kData,
                "{} is damaged: {}. Restore it; or delete {} and run `lakefeed reset` with --accept-target, which "
                "goes on without the rows of files that were still open",
                store_->Describe(log_.KeyOf(entry->number)), damage.what(), store_->root().ToString());
  }
}

bool Journal::Append(Record next) {
  if (!log_.Append(next.number, EncodeRecord(next))) return false;
  // A run that was paused may find its number free again after garbage removal, but then a higher one exists.
  log_.List();
  if (log_.highest() > next.number) return false;
  newest_ = std::move(next);
  return true;
}

std::string Journal::StashKey(Attempt attempt) { return attempt.Name() + ".stash"; }

std::string Journal::BeginUpload(const std::string& key, Attempt attempt) {
  const std::string intent = fmt::format("{}.{:016x}{}", attempt.Name(), Hash64(key), kIntentSuffix);
  Json body = {{"key", PercentEncode(key, "-._/=")}};
  store_->Put(intent, kStored.Seal(body));
  std::string id = data_.parts().Begin(key);
  body["id"] = PercentEncode(id, "-._/=");
  store_->Put(intent, kStored.Seal(body));
  return id;
}

void Journal::RecordInputs(Attempt attempt, const std::vector<std::string>& names) {
  store_->Put(InputsKey(attempt), kStored.Seal(names));
}

std::vector<std::string> Journal::InputsOf(const FileEntry& file) const {
  std::vector<Json> batches(file.last_batch - file.first.batch + 1);
  ParallelFor(batches.size(), kRequestConcurrency, [&](size_t i) {
    batches[i] =
        ReadIfSound(*store_, InputsKey({file.first.batch + static_cast<int64_t>(i), file.first.tag}),
                    "It listed what one batch read; restore it, or find that input by the rows that the target lacks");
  });
  std::vector<std::string> names;
  for (int64_t batch = file.first.batch; const Json& listed : batches) {
    if (listed.is_null()) names.push_back(fmt::format("the input of batch {}, whose list is gone or damaged", batch));
    for (const Json& name : listed) names.push_back(name);
    ++batch;
  }
  return names;
}

void Journal::RemoveGarbage() {
  std::set<std::string> in_use;
  int64_t first_open_batch = newest_.marker.batch + 1;
  for (const FileEntry& file : newest_.files) {
    if (file.is_closed) continue;
    for (const Extent& extent : file.unsent) in_use.insert(StashKey(extent.stash));
    first_open_batch = std::min(first_open_batch, file.first.batch);
  }
  std::vector<std::string> spent = log_.TakeOldKeys(newest_.number, kRecordsKept);
  std::vector<std::string> intents;
  for (std::string& key : log_.TakeOtherKeys()) {
    const auto writer = Attempt::FromName(key);
    if (writer && writer->batch <= newest_.marker.batch && !in_use.contains(key))
      (key.ends_with(kIntentSuffix) && writer != newest_.marker ? intents : spent).push_back(std::move(key));
  }
  AbortIntended(intents, [&](std::string_view key) { return !MayBeGivenAgain(BaseName(key), newest_); });
  const bool is_finished = first_open_batch > newest_.marker.batch;
  if (first_open_batch >= inputs_removed_before_ + (is_finished ? 1 : kBatchesBetweenInputRemovals)) {
    store_->List({.folder = std::string(kInputsFolder), .keys_only = true}, [&](ObjectInfo object) {
      const auto writer = Attempt::FromName(BaseName(object.key));
      if (writer && writer->batch < first_open_batch) spent.push_back(std::move(object.key));
    });
    inputs_removed_before_ = first_open_batch;
  }
  Delete(spent);
}

void Journal::Abandon(Attempt attempt) {
  log_.List();
  std::vector<std::string> intents;
  std::vector<std::string> others;
  for (std::string& key : log_.TakeOtherKeys()) {
    if (Attempt::FromName(key) == attempt) (key.ends_with(kIntentSuffix) ? intents : others).push_back(std::move(key));
  }
  // A rival may have won meanwhile, with a file of the same name.
  AbortIntended(intents, [](std::string_view) { return false; });
  Delete(others);
}

void Journal::AbortIntended(const std::vector<std::string>& intents,
                            const std::function<bool(std::string_view)>& may_abort_by_key) {
  std::vector<OpenUpload> uploads;
  std::set<std::string> keys_without_id;
  std::vector<std::string> done;
  for (const std::string& intent : intents) {
    const Json body = ReadIfSound(
        *store_, intent,
        "No row is affected, but the upload that it named may stay unfinished; abort that when no run is live");
    std::string key = PercentDecode(MemberOr<std::string>(body, "key", ""));
    if (body.contains("id")) {
      uploads.push_back({std::move(key), PercentDecode(body["id"].get<std::string>())});
    } else if (!key.empty()) {
      if (!may_abort_by_key(key)) continue;
      keys_without_id.insert(std::move(key));
    }
    done.push_back(intent);
  }
  for (OpenUpload& upload : keys_without_id.empty() ? std::vector<OpenUpload>() : data_.ListUploads()) {
    if (keys_without_id.contains(upload.key)) uploads.push_back(std::move(upload));
  }
  std::erase_if(uploads, [&](const OpenUpload& upload) {
    return std::ranges::any_of(
        newest_.files, [&](const FileEntry& file) { return file.key == upload.key && file.upload_id == upload.id; });
  });
  ParallelFor(uploads.size(), kRequestConcurrency, [&](size_t i) { data_.AbortUpload(uploads[i]); });
  Delete(done);
}

void Journal::AbortOwnUploads(const std::function<bool(Attempt)>& has_lost) {
  for (const OpenUpload& upload : store_->ListUploads()) {
    if (Attempt::FromName(BaseName(upload.key)).transform(has_lost).value_or(false)) store_->AbortUpload(upload);
  }
}

void Journal::Delete(const std::vector<std::string>& keys) {
  ParallelFor(keys.size(), store_->root().is_local() ? 1 : kRequestConcurrency,
              [&](size_t i) { store_->Delete(keys[i]); });
}

}  // namespace lakefeed::files
