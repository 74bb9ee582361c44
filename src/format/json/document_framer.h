#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lakefeed {

// The length of the JSON value that `text` starts with, going by quotes and brackets alone. Returns nothing if the text
// ends before the value does.
std::optional<size_t> JsonValueLength(std::string_view text);

// Finds the records in a run of JSON documents without holding a whole document: each document,
// each element of a document that is an array, or each element of the array at a path.
class DocumentFramer {
 public:
  // `path` has the keys that lead to the array of records, and may be empty. It must outlive the framer.
  explicit DocumentFramer(const std::vector<std::string>& path) : path_(path) {}

  // Consumes `text` through the next record, and returns that record. If the text ends first, returns nothing and
  // leaves the unfinished part in `text`. Throws DamagedFile if the documents are malformed.
  std::optional<std::string_view> Next(std::string_view& text);
  bool inside_document() const { return open_objects_ > 0 || in_array_; }

  // The framer's place in the documents, as a number that can be stored.
  uint32_t SaveState() const;
  // Goes back to a place that SaveState returned. Throws DamagedFile if it lies deeper than the path.
  void RestoreState(uint32_t state);

 private:
  bool TakeMember(std::string_view& text);
  void CloseObject();

  const std::vector<std::string>& path_;
  uint32_t open_objects_ = 0;  // along the path
  bool in_array_ = false;
  bool after_value_ = false;
  bool found_records_ = false;  // in this document
};

}  // namespace lakefeed
