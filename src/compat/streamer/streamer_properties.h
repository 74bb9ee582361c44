#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/location.h"
#include "storage/storage_options.h"

namespace lakefeed::compat {

// A job's properties. Keys are asked for with the prefix `hoodie.streamer.`, which also finds those given with
// `hoodie.deltastreamer.`. Each key is marked when it is taken, so that none is ignored unseen. Every failure is thrown
// as kConfig.
class StreamerProperties {
 public:
  // Reads a properties file, and those that its `include=` lines name.
  void ReadFile(const Location& file, const StorageOptions& storage, int depth = 0);
  // Sets a property from "key=value". A later value replaces an earlier one.
  void Set(std::string_view setting);

  // Marks a key as taken, and returns its value. An empty value counts as none.
  std::optional<std::string> Take(const std::string& key);
  // Takes a key, and throws if it has no value.
  std::string Require(const std::string& key);
  bool TakeFlag(const std::string& key, bool fallback = false);
  int64_t TakeNumber(const std::string& key, int64_t fallback);
  // The keys with this prefix that are not taken yet, in the spelling that Take wants.
  std::vector<std::string> KeysBelow(std::string_view prefix) const;
  // A key as the user spelt it, for messages.
  std::string Spelling(const std::string& key) const;

  // Throws an error that says that lakefeed does not implement this property.
  [[noreturn]] void Refuse(const std::string& key, std::string_view why = "") const;
  // Call after all keys were taken. Logs the remaining keys that only tune Spark or Hudi's services, and refuses any
  // other.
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
