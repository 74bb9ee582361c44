#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lakefeed {

enum class JsonKind : uint8_t { kNull, kBool, kNumber, kString, kArray, kObject };

// One value of a JsonTree. Its members or elements follow it in memory.
struct JsonNode {
  class Iterator {
   public:
    explicit Iterator(const JsonNode* node) : node_(node) {}
    const JsonNode& operator*() const { return *node_; }
    void operator++() { node_ += node_->span; }
    bool operator==(const Iterator&) const = default;

   private:
    const JsonNode* node_;
  };

  // The members or elements, in order, repeated keys included.
  Iterator begin() const { return Iterator(this + 1); }
  Iterator end() const { return Iterator(this + span); }

  // The members of an object, without those whose key comes again later.
  std::vector<const JsonNode*> LastOfEachKey() const;
  // Whether the value holds nothing but nulls and empty containers, and so nothing to take a type from.
  bool IsHollow() const;
  // Appends the value as it was written, less white space.
  void AppendTo(std::string& out) const;

  JsonKind kind = JsonKind::kNull;
  uint32_t span = 1;         // this node and all below it
  std::string_view key;      // in an object; unescaped
  std::string_view raw_key;  // as written, with its quotes
  std::string_view text;     // of a scalar; unescaped
  std::string_view raw;      // of a scalar; as written
};

// A JSON object parsed by simdjson and checked throughout. Beyond JSON it takes NaN, Infinity and
// numbers of any size, and reads half a surrogate pair as U+FFFD.
class JsonTree {
 public:
  explicit JsonTree(int depth_max);
  ~JsonTree();

  // Parses one record. Returns what is wrong with it, or nothing if it is sound. Buffer::kSlack bytes after `text` must
  // be readable.
  std::optional<std::string> Parse(std::string_view text);
  // The record that was last parsed. It is valid until the next Parse, and only for as long as the parsed text.
  const JsonNode& root() const { return nodes_.front(); }

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
  std::vector<JsonNode> nodes_;
};

}  // namespace lakefeed
