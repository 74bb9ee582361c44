#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

// The text of Streamer's checkpoint for several sources: "0=abc123:20250606182826197,1=...".
namespace lakefeed::compat {

// The first six hexadecimal digits of the SHA-256 of a path as it is configured, without any slash at its end.
std::string Fingerprint(std::string_view path);

// A parsed checkpoint: an entry for each source, by its index.
struct CheckpointText {
  struct Entry {
    std::string fingerprint;  // empty in the form for one source
    std::string value;
  };

  // A plain number, the form for one source, becomes the entry 0. Entries that cannot be parsed go to `malformed`.
  static CheckpointText Parse(std::string_view text);
  std::string ToString() const;

  // Whether the source with this index has no entry, and a malformed one may have been its own.
  bool MayHaveLost(int64_t index) const;

  std::map<int64_t, Entry> entries;
  std::vector<std::string> malformed = {};
};

}  // namespace lakefeed::compat
