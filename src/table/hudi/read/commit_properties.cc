#include "table/hudi/read/commit_properties.h"

#include <ranges>

#include "base/json.h"
#include "table/hudi/archive.h"
#include "table/hudi/commit_metadata.h"

namespace lakefeed::hudi {

CommitNotes FindNotes(Timeline& timeline, const NotesTest& test, bool in_archive) {
  CommitNotes notes;
  std::string found_at;
  const auto consider = [&](const std::string& time, const std::string& completed, const auto& details) {
    const std::string& order = completed.empty() ? time : completed;
    if (order < found_at) return;
    const Json& commit = details();
    CommitNotes its;
    for (const auto& note : Member(commit, "extraMetadata").items()) its[note.key()] = ExtraOf(commit, note.key());
    if (!test(its)) return;
    found_at = order;
    notes = std::move(its);
  };
  for (const auto& [time, write] : timeline.writes() | std::views::reverse) {
    if (write.is_completed())
      consider(time, write.completed, [&]() -> const Json& { return timeline.Summary(write.completed_key); });
  }
  if (!notes.empty() || !in_archive || !timeline.has_table()) return notes;
  VisitArchive(timeline.store(), timeline.config(), {.wants_details = true}, [&](const ArchivedInstant& archived) {
    if (archived.action.ends_with("commit")) consider(archived.time, archived.completed, archived.details);
    return true;
  });
  return notes;
}

}  // namespace lakefeed::hudi
