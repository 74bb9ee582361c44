#include "table/hudi/read/unread_writes.h"

#include <algorithm>
#include <ranges>

#include "table/hudi/archive.h"
#include "table/hudi/time_zone.h"

namespace lakefeed::hudi {
namespace {

constexpr int64_t kNamedWritesMax = 200;
constexpr size_t kArchivedDetailsAtOnce = 256;
// The first layout's archive has no index, and is in order only from one round of archiving to the next.
constexpr int kDisorderMax = 500;

bool IsArchivedWrite(const ArchivedInstant& instant) {
  return instant.action.ends_with("commit") || instant.action.ends_with("compaction") || instant.action == "clustering";
}

}  // namespace

UnreadWrites::UnreadWrites(const Timeline& timeline, const Position& position, const FileAccess& access)
    : timeline_(timeline), access_(access), read_(position.read) {
  std::map<std::string, Write> known;
  // In the first layout, Hudi takes the time of an instant's file for its completion.
  const bool dates_files = timeline.config().has_first_layout() && position.read.empty() && !position.completed.empty();
  for (const auto& [time, instant] : timeline.writes()) {
    if (!instant.is_completed()) continue;
    known[time] = {time, instant.completed, instant.completed_key};
    const auto file = dates_files ? timeline.store().Stat(instant.completed_key) : std::nullopt;
    if (!file) continue;
    known[time].completed = FormatInstant(
        TimeZone::Named(timeline.config().Text("hoodie.table.timeline.timezone")).ToLocal(file->modified_ms));
  }
  AddArchived(position, known);
  RequireStillCommitted(position, known);
  if (!position.read.empty()) completed_ = position.completed;
  for (auto& [time, write] : known) {
    const bool is_read = position.Covers(time, write.completed.empty() && dates_files ? time : write.completed);
    if (dates_files) write.completed.clear();
    if (!is_read) writes_.push_back(write);
    if (is_read) read_.insert(time);
    if (is_read) completed_ = std::max(completed_, write.completed);
  }
  std::ranges::stable_sort(writes_, {}, [](const Write& write) -> const std::string& {
    return write.completed.empty() ? write.time : write.completed;
  });
}

void UnreadWrites::AddArchived(const Position& position, std::map<std::string, Write>& known) const {
  std::string from = position.read.empty() ? "" : position.floor;
  if (!position.unread.empty()) from = std::min(from, *position.unread.begin());
  const auto is_gone = [&](const std::string& time) { return timeline_.WriteAt(time) == nullptr; };
  if (position.floor >= timeline_.start() && !from.empty() && std::ranges::none_of(position.unread, is_gone) &&
      std::ranges::none_of(position.read, is_gone))
    return;
  int older_in_a_row = 0;
  VisitArchive(timeline_.store(), timeline_.config(), {.from = from}, [&](const ArchivedInstant& instant) {
    if (!IsArchivedWrite(instant)) return true;
    if (instant.time >= from) known.try_emplace(instant.time, instant.time, instant.completed);
    older_in_a_row = instant.time >= from ? 0 : older_in_a_row + 1;
    return !timeline_.config().has_first_layout() || older_in_a_row < kDisorderMax;
  });
}

void UnreadWrites::RequireStillCommitted(const Position& position, const std::map<std::string, Write>& known) const {
  for (const std::string& time : position.read) {
    // An older instant may be missing from the archive without harm, as long as the last one that was read is found.
    if (known.contains(time) || (time < timeline_.start() && time != position.newest())) continue;
    access_.ThrowGone(
        fmt::format("the instant {} of {}, which was read, is neither on its timeline nor in its archive: the table "
                    "was rolled back, restored or replaced, or its history was cleaned",
                    time, timeline_.store().root().ToString()));
  }
}

const Json& UnreadWrites::DetailsOf(const Write& write) {
  if (!details_.contains(write.time) && !write.key.empty()) {
    if (auto details = timeline_.ReadDetails(write.key)) details_[write.time] = std::move(*details);
  }
  if (!details_.contains(write.time)) {
    std::set<std::string> wanted;
    for (auto next = std::ranges::find(writes_, write.time, &Write::time);
         next != writes_.end() && wanted.size() < kArchivedDetailsAtOnce; ++next) {
      if (next->key.empty() || next->time == write.time) wanted.insert(next->time);
    }
    VisitArchive(timeline_.store(), timeline_.config(), {*wanted.begin(), true}, [&](const ArchivedInstant& instant) {
      if (IsArchivedWrite(instant) && wanted.erase(instant.time) > 0) details_[instant.time] = instant.details();
      return !wanted.empty();
    });
  }
  if (!details_.contains(write.time))
    throw ObjectChanged(fmt::format("the instant {} of {}", write.time, timeline_.store().root().ToString()), true);
  return details_[write.time];
}

void UnreadWrites::Pop() {
  read_.insert(writes_.front().time);
  completed_ = std::max(completed_, writes_.front().completed);
  details_.erase(writes_.front().time);
  writes_.pop_front();
}

Position UnreadWrites::position() const {
  if (read_.empty()) return {};
  const std::string& oldest_named = *std::prev(read_.end(), std::min(kNamedWritesMax, std::ssize(read_)));
  Position position{.floor = std::min(std::max(timeline_.start(), oldest_named), *read_.rbegin()),
                    .completed = completed_};
  position.read.insert(read_.lower_bound(position.floor), read_.end());
  for (const Write& write : writes_) {
    if (write.time < position.newest()) position.unread.insert(write.time);
  }
  for (const auto& [time, instant] : timeline_.writes()) {
    if (time < position.newest() && !instant.is_completed() && !read_.contains(time)) position.unread.insert(time);
  }
  return position;
}

}  // namespace lakefeed::hudi
