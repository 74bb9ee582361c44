#include "compat/arroyo/import_record.h"

#include "base/json.h"
#include "base/version.h"
#include "pipeline/run/import_guard.h"

namespace lakefeed::arroyo {
namespace {

constexpr std::string_view kKey = "arroyo.json";
constexpr int kRecordVersion = 1;

ImportRecord Decode(const std::string& bytes, const ObjectStore& store) {
  try {
    const Json stored = ParseJson(bytes);
    RequireKnownVersion(store.Describe(kKey), stored.at("version"), kRecordVersion);
    ImportRecord record{.origin = stored.at("origin"), .lacking = stored.at("lacking")};
    for (const Json& number : stored.at("attempts")) record.attempts.push_back(Attempt::FromNumber(number));
    return record;
  } catch (const Json::exception&) {
    throw Error(ErrorKind::kData, "{} is damaged; delete it, and import the same checkpoint again",
                store.Describe(kKey));
  }
}

}  // namespace

std::optional<ImportRecord> ImportRecord::Load(const ProgressStore& progress) {
  ObjectStore& store = progress.attachments();
  return store.Get(kKey).transform([&](const std::string& bytes) { return Decode(bytes, store); });
}

void ImportRecord::Begin(const ProgressStore& progress) const {
  ObjectStore& store = progress.attachments();
  store.Put(kImportGuardKey, DumpJson({{"version", kRecordVersion}}));
  UpdateObject(store, kKey, [&](const std::optional<std::string>& before) -> std::optional<std::string> {
    ImportRecord record = before ? Decode(*before, store) : *this;
    if (record.origin != origin)
      throw Error(ErrorKind::kSuperseded, "an import of {} has begun meanwhile, so this one stops", record.origin);
    record.lacking.insert_range(lacking);
    record.attempts.append_range(attempts);
    std::set<int64_t> numbers;
    for (const Attempt& attempt : record.attempts) numbers.insert(attempt.Number());
    std::string after =
        DumpJson({{"version", kRecordVersion}, {"origin", origin}, {"attempts", numbers}, {"lacking", record.lacking}});
    return after == before ? std::nullopt : std::optional(std::move(after));
  });
}

void ImportRecord::End(const ProgressStore& progress) { progress.attachments().Delete(kImportGuardKey); }

}  // namespace lakefeed::arroyo
