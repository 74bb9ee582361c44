#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/location.h"
#include "storage/storage_options.h"

namespace lakefeed::compat {

// A job's properties. Keys are asked for with the prefix `hoodie.streamer.`, which `hoodie.deltastreamer.` stands for
// too. Each is ticked off when it is taken, so that none is passed over unseen. All throw kConfig.
class StreamerProperties {
 public:
  // Follows `include=` lines.
  void ReadFile(const Location& file, const StorageOptions& storage, int depth = 0);
  // "key=value"; later ones win.
  void Set(std::string_view setting);

  // An empty value counts as none.
  std::optional<std::string> Take(const std::string& key);
  std::string Require(const std::string& key);
  bool TakeFlag(const std::string& key, bool fallback = false);
  int64_t TakeNumber(const std::string& key, int64_t fallback);
  // Those not taken yet that start so, as they are asked for.
  std::vector<std::string> KeysBelow(std::string_view prefix) const;
  // As the user spelt it.
  std::string Spelling(const std::string& key) const;

  [[noreturn]] void Refuse(const std::string& key, std::string_view why = "") const;
  // Notes the keys that are left and only tune Spark or Hudi's services, and refuses the others.
  void CheckUnread() const;

 private:
  struct Entry {
    std::string spelling;
    std::string value;
  };
  std::map<std::string, Entry> entries_;
  std::set<std::string> taken_;
};

}  // namespace lakefeed::compat
