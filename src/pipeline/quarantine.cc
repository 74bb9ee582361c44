#include "pipeline/quarantine.h"

#include "base/json.h"
#include "base/text.h"

namespace lakefeed {
namespace {

constexpr std::string_view kFolder = "quarantine/";

}  // namespace

void QuarantineWriter::Add(const std::string& source, const BadRecord& record) {
  Json entry = {{"version", 1},    {"source", source},  {"file", record.file},
                {"line", nullptr}, {"raw", record.raw}, {"reason", record.reason}};
  if (record.line) entry["line"] = *record.line;
  if (!IsUtf8(record.raw)) entry["raw_base64"] = Base64Encode(record.raw);
  const std::string line = DumpJson(entry) + "\n";
  const std::scoped_lock lock(mutex_);
  if (!upload_) upload_ = progress_.attachments().StartUpload(name_);
  upload_->Append(line);
}

std::optional<std::string> QuarantineWriter::Close() {
  if (!upload_) return std::nullopt;
  upload_->Finish();
  return name_;
}

Location QuarantineFolder(const ProgressStore& progress, const PipelineConfig& config) {
  return config.quarantine_path.value_or(progress.root().Child(kFolder));
}

void PublishQuarantine(const State& committed, ProgressStore& progress, const PipelineConfig& config,
                       const Runtime& runtime) {
  if (!committed.quarantine) return;
  ObjectStore& store = progress.attachments();
  const auto staged = store.Stat(*committed.quarantine);
  if (!staged) return;
  const auto elsewhere =
      config.quarantine_path ? runtime.Open(*config.quarantine_path, config.target.storage) : nullptr;
  try {
    CopyObject(store, *staged, elsewhere ? *elsewhere : store,
               fmt::format("{}{}-{}.json", elsewhere ? "" : kFolder, PathName(config.name), committed.attempt.Name()));
  } catch (const ObjectChanged&) {
    return;  // a rival run has just published it
  }
  store.Delete(staged->key);
}

}  // namespace lakefeed
