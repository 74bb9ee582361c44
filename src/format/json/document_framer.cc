#include "format/json/document_framer.h"

#include "base/error.h"
#include "base/text.h"

namespace lakefeed {
namespace {

void SkipSpace(std::string_view& text) {
  while (!text.empty() && IsSpace(text.front())) text.remove_prefix(1);
}

[[noreturn]] void Unexpected(std::string_view expected, std::string_view text) {
  throw DamagedFile("invalid JSON: expected {} at '{}'", expected, Excerpt(text));
}

}  // namespace

std::optional<size_t> JsonValueLength(std::string_view text) {
  int64_t depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"';) i += text[i] == '\\' ? 2 : 1;
      if (i < text.size() && depth == 0) return i + 1;
    } else if (c == '{' || c == '[') {
      if (depth++ == 0 && i > 0) return i;
    } else if (c == '}' || c == ']') {
      if (--depth <= 0) return depth == 0 ? i + 1 : i;
    } else if (depth == 0 && (c == ',' || IsSpace(c))) {
      return i;
    }
  }
  return std::nullopt;
}

std::optional<std::string_view> DocumentFramer::Next(std::string_view& text) {
  for (SkipSpace(text); !text.empty(); SkipSpace(text)) {
    const char c = text.front();
    if (!inside_document() && text.starts_with(kByteOrderMark)) {
      text.remove_prefix(kByteOrderMark.size());
      continue;
    }
    if (c == ',' && after_value_) {
      after_value_ = false;
    } else if (in_array_ && c == ']') {
      in_array_ = false;
      after_value_ = true;
    } else if (!in_array_ && open_objects_ > 0 && c == '}') {
      CloseObject();
    } else if (inside_document() && after_value_) {
      Unexpected("a comma", text);
    } else if (!inside_document() && c == (path_.empty() ? '[' : '{')) {
      in_array_ = path_.empty();
      open_objects_ = in_array_ ? 0 : 1;
      after_value_ = found_records_ = false;
    } else if (in_array_ || path_.empty()) {
      const auto length = JsonValueLength(text);
      if (!length) return std::nullopt;
      if (*length == 0) Unexpected("a record", text);
      after_value_ = true;
      const std::string_view record = text.substr(0, *length);
      text.remove_prefix(*length);
      return record;
    } else if (open_objects_ == 0) {
      Unexpected(fmt::format("an object that holds '{}'", Join(path_, ".")), text);
    } else if (TakeMember(text)) {
      continue;
    } else {
      return std::nullopt;
    }
    text.remove_prefix(1);
  }
  return std::nullopt;
}

// Steps into a member that is on the path, and over any other.
bool DocumentFramer::TakeMember(std::string_view& text) {
  if (text.front() != '"') Unexpected("a key", text);
  const auto key_length = JsonValueLength(text);
  if (!key_length) return false;
  std::string_view rest = text.substr(*key_length);
  SkipSpace(rest);
  if (rest.empty()) return false;
  if (rest.front() != ':') Unexpected("a colon", rest);
  rest.remove_prefix(1);
  SkipSpace(rest);
  if (rest.empty()) return false;

  const bool on_path = EqualsIgnoringCase(text.substr(1, *key_length - 2), path_[open_objects_ - 1]);
  const bool is_last = open_objects_ == path_.size();
  if (on_path && rest.front() == (is_last ? '[' : '{')) {
    in_array_ = is_last;
    found_records_ |= is_last;
    open_objects_ += is_last ? 0 : 1;
    text = rest.substr(1);
    return true;
  }
  const auto length = JsonValueLength(rest);
  if (!length) return false;
  found_records_ |= on_path && rest.starts_with("null");
  after_value_ = true;
  text = rest.substr(*length);
  return true;
}

void DocumentFramer::CloseObject() {
  after_value_ = true;
  if (--open_objects_ == 0 && !found_records_)
    throw DamagedFile("a document has no array at '{}', which `records` names", Join(path_, "."));
}

uint32_t DocumentFramer::SaveState() const {
  return open_objects_ << 3 | uint32_t{found_records_} << 2 | uint32_t{after_value_} << 1 | uint32_t{in_array_};
}

void DocumentFramer::RestoreState(uint32_t state) {
  open_objects_ = state >> 3;
  found_records_ = (state & 4) != 0;
  after_value_ = (state & 2) != 0;
  in_array_ = (state & 1) != 0;
  if (open_objects_ > path_.size())
    throw DamagedFile("`records` was changed while this file was half read; change it back");
}

}  // namespace lakefeed
