#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lakefeed {

// The length of the JSON value that `text` starts with, going by quotes and brackets alone. Nothing
// if the text ends first.
std::optional<size_t> JsonValueLength(std::string_view text);

// Finds the records in a run of JSON documents without holding a whole document: each document,
// each element of a document that is an array, or each element of the array at a path.
class DocumentFramer {
 public:
  explicit DocumentFramer(const std::vector<std::string>& path) : path_(path) {}

  // Consumes `text` through the next record and returns that. If the text ends first, returns nothing
  // and leaves what is unfinished. Throws DamagedFile.
  std::optional<std::string_view> Next(std::string_view& text);
  bool inside_document() const { return open_objects_ > 0 || in_array_; }

  uint32_t SaveState() const;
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
