#include "source/file_source.h"

#include <mutex>

#include "base/calendar.h"
#include "base/checksum.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "source/file_batch.h"

namespace lakefeed {
namespace {

using Status = FileEntry::Status;

constexpr int kCursorVersion = 1;
// Listing takes at most a sixth of the time.
constexpr int64_t kRestsPerListing = 5;

class FileSource final : public Source {
 public:
  FileSource(FileSourceConfig config, SourceMode mode, ProgressStore& progress, const Runtime& runtime)
      : config_(std::move(config)),
        mode_(mode),
        progress_(progress),
        runtime_(runtime),
        finder_(config_, runtime),
        queue_(config_, finder_, ledger_, mode, runtime) {}

  const std::string& name() const override { return config_.name; }

  void Resume(const SourceState& state) override {
    const Json cursor = Json::parse(state.cursor);
    if (const int version = cursor.at("version"); version > kCursorVersion) {
      throw Error(ErrorKind::kConfig,
                  "the stored cursor has format version {}, and this lakefeed reads up to {}; upgrade lakefeed",
                  version, kCursorVersion);
    }
    ObjectStore& store = progress_.attachments();
    for (const std::string& segment : state.attachments) {
      auto bytes = store.Get(segment);
      if (!bytes) throw DamagedFile("{} is missing", store.Describe(segment));
      try {
        ledger_.LoadSegment(segment, std::move(*bytes));
      } catch (const DamagedFile& damage) {
        throw DamagedFile("{} is damaged: {}", store.Describe(segment), damage.what());
      }
    }
    ledger_.LoadTail(Base64Decode(cursor.at("tail").get<std::string>()).value_or(""));
    schema_ = state.schema;
    queue_.Resume(cursor.at("full_listing_ms"));
    if (!finder_.Exists()) Warn("the source {} does not exist now", config_.path.ToString());
  }

  bool Start() override {
    if (!finder_.Exists())
      throw Error(ErrorKind::kConfig, "the source {} does not exist; create it, or correct the path",
                  config_.path.ToString());
    const StartAt& start = config_.start;
    if (start.is_all()) return false;
    std::mutex mutex;
    finder_.Find("", [&](const ObjectInfo& object) {
      if (!start.latest && object.modified_ms > start.modified_after_ms.value_or(INT64_MIN) &&
          object.key > start.after_name.value_or(""))
        return;
      const FileEntry entry = SkipFile(finder_.store(), object, config_, runtime_.clock->NowMs());
      const std::scoped_lock lock(mutex);
      ledger_.Put(object.key, entry);
    });
    queue_.Resume(0);
    return true;
  }

  SourceState Stage(Attempt attempt) override { return Stage({}, schema_, attempt); }

  std::unique_ptr<SourceBatch> Plan(const BatchLimits& limits, const Schema& target_columns) override {
    staged_.reset();
    queue_.Refill();
    if (queue_.waiting().empty()) return nullptr;
    // Nothing can be committed before there is a column, so such a batch takes in more files until there is.
    for (BatchLimits wider = limits;; wider = {4 * wider.bytes_max, 4 * wider.files_max}) {
      auto batch = NewBatch(wider, target_columns);
      if (!batch->lacks_columns()) return batch;
      if (batch->files() < std::ssize(queue_.waiting())) continue;
      if (mode_ != SourceMode::kFollow) return batch;
      WarnOnce(fmt::format("no record in {} has a value to take a column from yet; waiting for one",
                           config_.path.ToString()));
      queue_.Clear();
      return nullptr;
    }
  }

  Backlog backlog() const override { return queue_.backlog(); }

  Backlog MeasureBacklog() override {
    std::mutex mutex;
    Backlog backlog;
    finder_.Find("", [&](const ObjectInfo& object) {
      const FileEntry* const entry = ledger_.Find(object.key);
      if (entry != nullptr && entry->status != Status::kUnfinished && entry->size == object.size) return;
      const std::scoped_lock lock(mutex);
      ++backlog.files;
      backlog.bytes += queue_.UnreadBytes(object);
    });
    return backlog;
  }

  int64_t rest_ms() const override { return kRestsPerListing * queue_.listing_ms(); }

 private:
  std::unique_ptr<FileBatch> NewBatch(const BatchLimits& limits, const Schema& target_columns) {
    const FileBatch::Owner owner{.queue = queue_,
                                 .ledger = ledger_,
                                 .stage = [this](const FileUpdates& updates, const Schema& schema,
                                                 Attempt attempt) { return Stage(updates, schema, attempt); },
                                 .accept = [this](const FileUpdates& updates) { Accept(updates); }};
    return std::make_unique<FileBatch>(
        ReadContext{config_, finder_.store(), cache_, FormatInstantMs(runtime_.clock->NowMs())}, owner,
        SourceSchema(config_, schema_, target_columns), limits, mode_ != SourceMode::kFollow, runtime_);
  }

  SourceState Stage(const FileUpdates& updates, const Schema& schema, Attempt attempt) {
    const std::string segment =
        ProgressStore::AttachmentName(attempt, fmt::format("{:08x}.files", Hash64(config_.name) >> 32));
    staged_ = {ledger_.Stage(updates, segment), schema};
    const FileLedger::Staged& ledger = staged_->first;
    if (ledger.new_segment) progress_.attachments().Put(segment, *ledger.new_segment);
    SourceState state{.name = config_.name,
                      .identity = IdentityOf(config_),
                      .cursor = DumpJson({{"version", kCursorVersion},
                                          {"tail", Base64Encode(ledger.tail)},
                                          {"full_listing_ms", queue_.full_listing_ms()}}),
                      .schema = schema,
                      .counts = ledger_.CountFiles(updates)};
    for (const FileLedger::Segment& each : ledger.segments) state.attachments.push_back(each.name);
    return state;
  }

  void Accept(const FileUpdates& updates) {
    for (const auto& [key, entry] : updates) ledger_.Put(key, entry);
    if (!staged_) return;
    ledger_.Adopt(staged_->first);
    schema_ = TypeFromJson(TypeToJson(staged_->second));
  }

  const FileSourceConfig config_;
  const SourceMode mode_;
  ProgressStore& progress_;
  const Runtime& runtime_;
  FileFinder finder_;
  FileLedger ledger_;
  FileQueue queue_;
  ScanCache cache_;
  Schema schema_;  // as last committed
  std::optional<std::pair<FileLedger::Staged, Schema>> staged_;
};

}  // namespace

std::string IdentityOf(const FileSourceConfig& config) {
  const std::string path = config.path.ToString();
  return IsUtf8(path) ? path : PercentEncode(path, "/:.-_");
}

std::unique_ptr<Source> OpenFileSource(FileSourceConfig config, SourceMode mode, ProgressStore& progress,
                                       const Runtime& runtime) {
  return std::make_unique<FileSource>(std::move(config), mode, progress, runtime);
}

}  // namespace lakefeed
