#include "table/hudi/write/partition_marks.h"

#include <algorithm>

#include "base/text.h"
#include "table/hudi/file_slices.h"

namespace lakefeed::hudi {

void PartitionMarks::Mark(const std::string& folder, const std::string& time) {
  {
    const std::scoped_lock lock(mutex_);
    if (!marked_folders_.insert(folder).second) return;
  }
  const std::string key = fmt::format("{}{}", folder, kPartitionMarkName);
  if (store_.Stat(key)) return;
  if (!folder.empty() && !escapes_values_) RequireNoNesting(folder);
  std::ignore = CreateObject(
      store_, key,
      FormatProperties({{"commitTime", time}, {"partitionDepth", std::to_string(std::ranges::count(folder, '/'))}}));
}

// Hudi looks no further down than the first partition that it finds.
void PartitionMarks::RequireNoNesting(const std::string& folder) {
  std::string other;
  const auto collect = [&](const std::string& place) {
    if (place != folder && (place.starts_with(folder) || folder.starts_with(place))) other = place;
  };
  for (size_t end = folder.find('/') + 1; end < folder.size(); end = folder.find('/', end) + 1) {
    if (store_.Stat(fmt::format("{}{}", folder.substr(0, end), kPartitionMarkName))) collect(folder.substr(0, end));
  }
  store_.List({.folder = folder, .keys_only = true}, [&](const ObjectInfo& object) {
    if (BaseName(object.key).starts_with(kPartitionMarkName)) collect(PartitionOf(object.key) + "/");
  });
  const std::scoped_lock lock(mutex_);
  std::ranges::for_each(marked_folders_, collect);
  if (other.empty()) return;
  throw Error(ErrorKind::kData,
              "a row's partition is {} and the table has {}; this table leaves '/' in its partition values as it is, "
              "and Hudi does not see one partition inside another; mend the input",
              Excerpt(folder), Excerpt(other));
}

}  // namespace lakefeed::hudi
