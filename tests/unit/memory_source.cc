#include "memory_source.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/json.h"
#include "base/work/waker.h"
#include "source/records/record_keys.h"
#include "source/records/schema_inference.h"

namespace lakefeed::test {
namespace {

constexpr const char* kKind = "memory";
constexpr const char* kScanFinding = "scan";
constexpr const char* kRescueFinding = "rescue";

// The kind's own settings, in SourceConfig::options.
struct MemoryOptions {
  std::string topic;
};

std::map<std::string, MemoryTopic*>& Topics() {
  static std::map<std::string, MemoryTopic*> topics;
  return topics;
}

std::string TopicOf(const SourceConfig& source) { return std::any_cast<MemoryOptions>(source.options).topic; }

void Decode(const std::string& message, const TextOptions& options, const RecordSink& sink) {
  const std::string padded = message + std::string(Buffer::kSlack, '\n');
  const std::string_view text(padded.data(), message.size());
  MakeJsonParser(text, options)->Parse({text, text.size(), true}, sink);
}

class MessageReader final : public SplitReader {
 public:
  MessageReader(const SourceConfig& config, const SchemaInference& inference, ReadSink sink)
      : config_(config), inference_(inference), sink_(std::move(sink)) {}

  bool Prefetch(const Split& /*split*/) override { return false; }
  void Flush() override {}

  SplitReport Read(const Split& split) override {
    SplitReport report{.bytes = split.bytes};
    RowBuilder rows(inference_.schema(), inference_.row_rules(), sink_.rows);
    const auto refuse = [&](std::string_view raw, const Refusal& refusal) {
      if (config_.bad_data == BadData::kFail) throw Error(ErrorKind::kData, "a message is bad: {}", refusal.reason);
      ++report.bad_records;
      sink_.bad_record({.file = TopicOf(config_), .raw = raw, .reason = refusal.reason});
    };
    Decode(split.spec, config_.text, {.rows = &rows, .refuse = refuse});
    if (rows.needs_schema_scan() || rows.needs_rescue_column())
      return {.finding = rows.needs_schema_scan() ? kScanFinding : kRescueFinding, .ends_attempt = true};
    report.rows = rows.rows_added();
    report.rescued_rows = rows.rows_rescued();
    rows.Flush();
    sink_.progress(split.bytes);
    return report;
  }

 private:
  const SourceConfig& config_;
  const SchemaInference& inference_;
  const ReadSink sink_;
};

class MemorySource final : public Source, public InputRelease {
 public:
  MemorySource(SourceConfig config, const SourceContext& context)
      : config_(std::move(config)), context_(context), topic_(*Topics().at(TopicOf(config_))) {
    if (context.waker != nullptr) topic_.SetWaker(context.waker);
  }
  ~MemorySource() override {
    if (context_.waker != nullptr) topic_.SetWaker(nullptr);
  }

  bool Open(const SourceState* stored) override {
    if (stored == nullptr) {
      offset_ = config_.start.latest ? topic_.size() : 0;
      return config_.start.latest;
    }
    offset_ = Json::parse(stored->cursor).at("offset");
    schema_ = stored->schema;
    return false;
  }

  SourceState Stage(Attempt /*attempt*/) override { return StateAt(offset_, schema_); }

  std::unique_ptr<SourceBatch> Plan(const PlanRequest& request) override {
    size_t count = request.what == PlanRequest::What::kNewInput ? request.limits.files_max : 0;
    if (request.what == PlanRequest::What::kSaved) {
      offset_ = request.saved->at("offset");
      count = request.saved->at("count");
    }
    std::vector<std::string> messages = topic_.MessagesFrom(offset_, count);
    if (!messages.empty() || request.what != PlanRequest::What::kNewInput)
      return std::make_unique<Batch>(*this, std::move(messages), request.target_columns);
    ++topic_.idle_looks;
    return nullptr;
  }

  Backlog backlog(Freshness /*freshness*/) override { return {{{"message", topic_.size() - offset_}}}; }
  // A topic keeps all its messages.
  std::optional<std::string> FindGoneInput() override { return std::nullopt; }

  InputRelease* release() override { return this; }
  bool holds_input() const override { return topic_.released < offset_; }
  void Release() override { topic_.released = offset_; }

 private:
  // Each message is a split.
  class Batch final : public SourceBatch, public BatchInference {
   public:
    Batch(MemorySource& source, std::vector<std::string> messages, const Schema& target_columns)
        : source_(source), inference_(source.config_, "the messages", source.schema_, target_columns) {
      for (std::string& message : messages) info_.splits.push_back({std::ssize(message), std::move(message)});
      info_.files = std::ssize(info_.splits);
      if (inference_.needs_sample()) inference_.RequireScan();
      Infer();
    }

    const BatchInfo& info() const override { return info_; }
    std::unique_ptr<SplitReader> NewReader(ReadSink sink) const override {
      return std::make_unique<MessageReader>(source_.config_, inference_, std::move(sink));
    }
    std::optional<Relation> Rows(WhichRows which) const override {
      if (which == WhichRows::kNew || which == WhichRows::kRemoved) return std::nullopt;
      throw Error(ErrorKind::kConfig, "SQL can read only the new rows of a topic");
    }
    BatchInference* inference() override { return this; }

    std::vector<std::string> NameInputs() const override { return {fmt::format("messages before {}", end())}; }
    SourceState Stage(Attempt /*attempt*/) override { return source_.StateAt(end(), inference_.schema()); }
    void Accept() override {
      source_.offset_ = end();
      source_.schema_ = TypeFromJson(TypeToJson(inference_.schema()));
    }
    std::string Save(std::optional<SplitRange> part) const override {
      const auto [first, last] = part.value_or(SplitRange{0, info_.splits.size()});
      return DumpJson({{"offset", source_.offset_ + first}, {"count", last - first}});
    }

    void Revise(const std::vector<std::string>& findings) override {
      if (std::ranges::contains(findings, kScanFinding)) inference_.RequireScan();
      if (std::ranges::contains(findings, kRescueFinding)) inference_.AddRescueColumn();
      Infer();
    }
    bool RefuseMisfits() override {
      if (!inference_.may_have_rescued()) return false;
      inference_.RefuseMisfits();
      Infer();
      return true;
    }
    void Fold(const std::vector<SplitReport>& /*reports*/) override { inference_.WarnOfDoubts(); }
    SchemaScan schema_scan() const override { return SchemaScan::kNeedless; }
    void AwaitSchemaScan() override { Require(false, "a batch that needs no schema scan awaits none"); }
    std::vector<std::string> ScanPartSchema() const override { return {kScanFinding}; }

   private:
    size_t end() const { return source_.offset_ + info_.splits.size(); }

    void Infer() {
      const auto observe = [&](size_t split, Shape& shape, const std::function<void()>& /*after_chunk*/) {
        Decode(info_.splits[split].spec, source_.config_.text,
               {.shape = &shape, .refuse = [](std::string_view, const Refusal&) {}});
      };
      if (inference_.is_scanned())
        inference_.records() = inference_.ShapeOf(info_.splits.size(), observe, source_.context_.runtime);
      inference_.Resolve();
      info_.schema = inference_.schema();
    }

    MemorySource& source_;
    SchemaInference inference_;
    BatchInfo info_;
  };

  SourceState StateAt(size_t offset, const Schema& schema) const {
    return {.name = config_.name,
            .identity = topic_.name(),
            .kind = kKind,
            .cursor = DumpJson({{"offset", offset}}),
            .schema = schema};
  }

  const SourceConfig config_;
  const SourceContext context_;
  MemoryTopic& topic_;
  size_t offset_ = 0;
  Schema schema_;
};

YamlKeys MemoryKeys(SourceConfig& source, const std::string& /*folder*/) {
  YamlKeys keys = RecordKeys(source);
  keys.push_back({kKind, [&](YamlRef topic) { source.options = MemoryOptions{topic.Text()}; }});
  return keys;
}

std::unique_ptr<Source> OpenMemory(const SourceConfig& source, const SourceContext& context) {
  return std::make_unique<MemorySource>(source, context);
}

}  // namespace

MemoryTopic::MemoryTopic(std::string name) : name_(std::move(name)) {
  Topics()[name_] = this;
  if (std::ranges::contains(SourceKinds(), kKind, &SourceKind::name)) return;
  SourceKinds().push_back(
      {.name = kKind,
       .noun = "a topic",
       .keys = MemoryKeys,
       .is_named_by = [](const SourceConfig& source) { return source.options.type() == typeid(MemoryOptions); },
       .identity = TopicOf,
       .open = OpenMemory,
       .address_keys = {kKind},
       .infers_schema = true});
}

MemoryTopic::~MemoryTopic() { Topics().erase(name_); }

void MemoryTopic::Append(std::string lines) {
  const std::scoped_lock lock(mutex_);
  messages_.push_back(std::move(lines));
  if (waker_ != nullptr) waker_->Wake();
}

void MemoryTopic::Feed(SourceConfig& source) const { source.options = MemoryOptions{name_}; }

std::vector<std::string> MemoryTopic::MessagesFrom(size_t offset, size_t count_max) const {
  const std::scoped_lock lock(mutex_);
  return {std::from_range, messages_ | std::views::drop(offset) | std::views::take(count_max)};
}

size_t MemoryTopic::size() const {
  const std::scoped_lock lock(mutex_);
  return messages_.size();
}

void MemoryTopic::SetWaker(Waker* waker) {
  const std::scoped_lock lock(mutex_);
  waker_ = waker;
}

}  // namespace lakefeed::test
