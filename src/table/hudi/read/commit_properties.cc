#include "table/hudi/read/commit_properties.h"

#include <ranges>

#include "base/json.h"
#include "table/hudi/archive.h"
#include "table/hudi/commit_metadata.h"

namespace lakefeed::hudi {

CommitProperties FindCommitProperties(Timeline& timeline, const PropertiesTest& test, bool in_archive) {
  CommitProperties properties;
  std::string found_at;
  const auto consider = [&](const std::string& time, const std::string& completed, const auto& details) {
    const std::string& order = completed.empty() ? time : completed;
    if (order < found_at) return;
    const Json& commit = details();
    CommitProperties its;
    for (const auto& property : Member(commit, "extraMetadata").items())
      its[property.key()] = ExtraOf(commit, property.key());
    if (!test(its)) return;
    found_at = order;
    properties = std::move(its);
  };
  for (const auto& [time, write] : timeline.writes() | std::views::reverse) {
    if (write.is_completed())
      consider(time, write.completed, [&]() -> const Json& { return timeline.Summary(write.completed_key); });
  }
  if (!properties.empty() || !in_archive || !timeline.has_table()) return properties;
  VisitArchive(timeline.store(), timeline.config(), {.wants_details = true}, [&](const ArchivedInstant& archived) {
    if (archived.action.ends_with("commit")) consider(archived.time, archived.completed, archived.details);
    return true;
  });
  return properties;
}

}  // namespace lakefeed::hudi
