#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "format/json/document_framer.h"
#include "format/text_parser.h"

namespace lakefeed {
namespace {

std::string_view TrimRecord(std::string_view text) {
  text = Trim(text);
  while (text.starts_with(kByteOrderMark)) text = Trim(text.substr(kByteOrderMark.size()));
  return text;
}

class JsonParser : public TextParser {
 public:
  explicit JsonParser(const TextOptions& options) : options_(options), tree_(options.depth_max) {}

 protected:
  const TextOptions& options() const { return options_; }
  std::optional<std::string> Check(std::string_view record) { return tree_.Parse(record); }

  // Adds a record by the general path, which takes whatever the fast path declines.
  void Add(std::string_view record, const RecordSink& sink) {
    if (std::ssize(record) > options_.record_bytes_max) {
      sink.refuse(record, TooLong(options_));
    } else if (auto fault = tree_.Parse(record)) {
      sink.refuse(record, {std::move(*fault)});
    } else if (HasTooManyKeys() && (sink.rows == nullptr || !sink.rows->skips_unknown_keys())) {
      sink.refuse(record,
                  {fmt::format("it has more than {} keys; `max_columns` raises that limit", options_.columns_max)});
    } else if (record.size() > kNameBytesMax && HasLongKey() &&
               (sink.rows == nullptr || !sink.rows->skips_unknown_keys())) {
      sink.refuse(record, {fmt::format("it has a key of more than {} bytes", kNameBytesMax)});
    } else if (sink.rows == nullptr) {
      sink.shape->ObserveRecord(tree_.root());
    } else if (const auto refusal = sink.rows->AddJson(tree_.root())) {
      sink.refuse(record, *refusal);
    }
  }

 private:
  bool HasTooManyKeys() const {
    if (tree_.root().span <= options_.columns_max) return false;
    size_t keys = 0;
    for (auto member = tree_.root().begin(); member != tree_.root().end(); ++member) ++keys;
    return keys > options_.columns_max;
  }

  bool HasLongKey() const {
    return std::ranges::any_of(std::span(&tree_.root(), tree_.root().span),
                               [](const JsonNode& node) { return node.key.size() > kNameBytesMax; });
  }

  const TextOptions& options_;
  JsonTree tree_;
};

class JsonLinesParser final : public JsonParser {
 public:
  using JsonParser::JsonParser;

  size_t Parse(const TextChunk& chunk, const RecordSink& sink) override {
    const std::string_view lines = WholeLines(chunk);
    const bool try_fast = sink.rows != nullptr && IsUtf8(lines);
    const bool may_be_long = std::ssize(lines) > options().record_bytes_max;
    for (const char* at = lines.begin(); at < lines.end();) {
      const auto line = [&] {
        return std::string_view(at, lines.end()).substr(0, std::string_view(at, lines.end()).find('\n'));
      };
      const bool is_long = may_be_long && std::ssize(line()) > options().record_bytes_max;
      if (const char* const next = try_fast && !is_long ? sink.rows->TryAddJson(at, lines.end(), true) : nullptr) {
        at = next;
      } else {
        const std::string_view text = line();
        AddLine(TrimRecord(text), sink);
        at = text.end() + 1;
      }
    }
    return lines.size();
  }

  Lines lines() const override { return Lines::kAreRecords; }

 private:
  // Objects that are run together on one line count as records only if all of them are sound.
  void AddLine(std::string_view line, const RecordSink& sink) {
    records_.clear();
    for (std::string_view rest = line; !rest.empty(); rest = TrimRecord(rest.substr(records_.back().size()))) {
      const size_t length = rest.starts_with('{') ? JsonValueLength(rest).value_or(0) : 0;
      if (length == 0 || length == line.size() || std::ssize(line) > options().record_bytes_max ||
          Check(rest.substr(0, length))) {
        records_.assign(1, line);
        break;
      }
      records_.push_back(rest.substr(0, length));
    }
    for (const std::string_view record : records_) Add(record, sink);
  }

  std::vector<std::string_view> records_;
};

class JsonDocumentParser final : public JsonParser {
 public:
  explicit JsonDocumentParser(const TextOptions& options) : JsonParser(options), framer_(options.records) {}

  size_t Parse(const TextChunk& chunk, const RecordSink& sink) override {
    std::string_view rest = chunk.text;
    while (chunk.text.size() - rest.size() < chunk.limit) {
      const auto record = framer_.Next(rest);
      if (!record) break;
      const bool try_fast =
          sink.rows != nullptr && std::ssize(*record) <= options().record_bytes_max && IsUtf8(*record);
      if (!try_fast || sink.rows->TryAddJson(record->begin(), record->end(), false) == nullptr) Add(*record, sink);
    }
    const size_t consumed = chunk.text.size() - rest.size();
    if (chunk.is_last && (rest.empty() ? framer_.inside_document() : consumed < chunk.limit)) {
      if (framer_.inside_document()) throw DamagedFile("it ends in the middle of a JSON document");
      Add(rest, sink);
      return chunk.text.size();
    }
    return consumed;
  }

  Lines lines() const override { return Lines::kAreNotRecords; }
  bool is_inside_document() const override { return framer_.inside_document(); }
  uint32_t SaveState() const override { return framer_.SaveState(); }
  void RestoreState(uint32_t state) override { framer_.RestoreState(state); }

 private:
  DocumentFramer framer_;
};

bool IsOneObject(std::string_view line) { return line.starts_with('{') && JsonValueLength(line) == line.size(); }

// A malformed first line must not be mistaken for the start of a document that swallows the others.
Framing DetectFraming(std::string_view head) {
  head = TrimRecord(head);
  const std::string_view first = Trim(head.substr(0, head.find('\n')));
  const std::string_view after = Trim(head.substr(first.size()));
  const std::string_view second = Trim(after.substr(0, after.find('\n')));
  const auto length = JsonValueLength(head);
  const bool ends_on_its_line = length && *length <= first.size();
  if (first.starts_with('['))
    return ends_on_its_line && second.starts_with('{') ? Framing::kNewline : Framing::kDocument;
  if (!first.starts_with('{') || IsOneObject(first)) return Framing::kNewline;
  if (ends_on_its_line) {
    const std::string_view rest = Trim(first.substr(*length));
    const bool runs_on = rest.starts_with('{') || rest.starts_with(',');
    return runs_on && (after.empty() || !first.ends_with('}')) ? Framing::kDocument : Framing::kNewline;
  }
  // One line longer than the head is read as a line, so that a large file of such lines can be split.
  if (after.empty()) return first == "{" ? Framing::kDocument : Framing::kNewline;
  return second.starts_with('{') && !first.ends_with('[') && !(first.ends_with(':') && length) &&
                 !(first.ends_with(',') && length)
             ? Framing::kNewline
             : Framing::kDocument;
}

}  // namespace

std::unique_ptr<TextParser> MakeJsonParser(std::string_view head, const TextOptions& options) {
  const Framing framing = options.framing == Framing::kAuto ? DetectFraming(head) : options.framing;
  if (framing == Framing::kNewline && options.records.empty()) return std::make_unique<JsonLinesParser>(options);
  return std::make_unique<JsonDocumentParser>(options);
}

}  // namespace lakefeed
