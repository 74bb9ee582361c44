// No reader opens a folder that lacks hoodie.properties, so that comes last. Pending instants stay behind with their
// files: a plan may name the source's files by absolute paths, and its writer goes on there.

#include "table/hudi/move/hudi_move.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "base/checksum.h"
#include "base/text.h"
#include "table/hudi/archive.h"
#include "table/hudi/file_slices.h"
#include "table/hudi/move/file_inventory.h"
#include "table/hudi/read/hudi_reader.h"

namespace lakefeed::hudi {
namespace {

constexpr std::string_view kOwnFolder = ".hoodie/";
constexpr std::string_view kMetadataTable = ".hoodie/metadata/";
constexpr std::string_view kMetadataTableOwnFolder = ".hoodie/metadata/.hoodie/";

// Whether a file is one that running writers keep for themselves, in the table or in its metadata table.
bool IsWritersOwn(std::string_view key) {
  static constexpr std::string_view kNames[] = {
      "_lakefeed", ".lakefeed-commits", ".temp", ".heartbeat", ".locks", ".aux", "lock", "hoodie.properties.backup"};
  return (BaseName(key).starts_with('.') && key.ends_with(".crc")) ||
         std::ranges::any_of(SplitText(key, '/'),
                             [](std::string_view name) { return std::ranges::contains(kNames, name); });
}

bool IsInstantFile(std::string_view key, const TableConfig& config) {
  return PartitionOf(key) + "/" == config.timeline_folder() && IsDigit(BaseName(key).front());
}

std::vector<const Instant*> InstantsOf(const Timeline& timeline) {
  std::vector<const Instant*> instants;
  for (const auto& [time, write] : timeline.writes()) instants.push_back(&write);
  for (const Instant& service : timeline.services()) instants.push_back(&service);
  return instants;
}

std::string NameOfInstant(const Instant& instant) {
  return instant.is_completed() ? std::string(BaseName(instant.completed_key)) : instant.time;
}

class HudiMove final : public TableMove {
 public:
  HudiMove(const Timeline& newest, JournalReader read_journals, const MoveTerms& terms)
      : newest_(newest),
        read_journals_(std::move(read_journals)),
        terms_(terms),
        from_(newest.store()),
        to_(terms.access->StoreAt(terms.to.path)),
        timeline_(newest),
        there_(*to_) {
    terms.RefuseIcebergTerms("Hudi");
    RequireReadable(newest);
  }

  std::string TableId() const override { return newest_.config().Text("hoodie.table.name"); }
  std::string Version() const override {
    uint64_t others = 0;
    for (const Instant* instant : InstantsOf(newest_))
      others += instant->is_completed() ? Hash64(instant->completed_key) : 0;
    return fmt::format("{} {:x}", newest_.end(), others);
  }

  void Pin() override {
    timeline_ = newest_;
    journals_ = read_journals_();
    instant_keys_ = ChooseInstantFiles();
    held_.clear();
    bulk_.clear();
    bool has_metadata_table = false;
    for (ObjectInfo& file : ListSorted(from_, {.folder = std::string(kOwnFolder), .keys_only = true})) {
      if (IsWritersOwn(file.key) || file.key == kConfigKey || IsInstantFile(file.key, timeline_.config())) continue;
      has_metadata_table |= file.key.starts_with(kMetadataTable);
      if (IsBulk(file.key)) {
        bulk_.push_back(std::move(file.key));
      } else {
        held_[file.key];
      }
    }
    for (const std::string& key : instant_keys_) held_[key];
    const auto held = held_ | std::views::transform([](auto& file) { return &file; }) | std::ranges::to<std::vector>();
    ParallelFor(held.size(), terms_.transfers, [&](size_t i) { held[i]->second = Read(held[i]->first); });
    properties_ = Read(kConfigKey);
    if (ParseProperties(properties_) != timeline_.config().properties())
      throw ObjectChanged(from_.Describe(kConfigKey), false);
    // The archive, and a metadata table, must not be ahead of the instants.
    Timeline now = timeline_;
    now.Refresh();
    if (has_metadata_table ? now.CompletedTimes() != timeline_.CompletedTimes()
                           : now.start() > timeline_.end() && !timeline_.end().empty())
      throw ObjectChanged(from_.Describe(timeline_.config().timeline_folder()), false);
  }

  CommitNames ReadDestination() override {
    there_.Refresh();
    CommitNames names;
    for (const Instant* instant : InstantsOf(there_)) names.insert(NameOfInstant(*instant));
    return names;
  }

  void TakeInventory(const NamedFileVisitor& visit) override {
    named_.clear();
    const NamedFileVisitor collect = [&](const NamedFile& file) {
      named_.insert(Hash64(from_.root().RelativePath(Location::Parse(file.path))));
      visit(file);
    };
    if (terms_.is_current_only) {
      VisitLiveFiles(timeline_, collect);
    } else {
      lost_ = VisitDataFiles(timeline_, collect);
    }
    properties_ = MovedProperties();
    for (const std::string& key : bulk_)
      collect({.path = from_.Describe(key), .need = Need::kOptional, .carriage = Carriage::kGrowing});
    for (const auto& [key, bytes] : held_)
      collect({.path = from_.Describe(key), .need = Need::kOptional, .carriage = Carriage::kRewritten});
  }

  // Each instant is named as pending too, since it looks so at the destination until all its files are there.
  CommitNames Prepare(const SizeFinder& size_of) override {
    for (const std::string& key : bulk_) {
      if (!size_of(key)) throw ObjectChanged(from_.Describe(key), true);
    }
    if (!there_.end().empty() && !timeline_.HasCompleted(there_.end())) {
      throw Error(ErrorKind::kData,
                  "{} no longer has the instant {}, which was moved to {}; move the table to another place",
                  from_.root().ToString(), there_.end(), to_->root().ToString());
    }
    CommitNames names;
    for (const Instant* instant : InstantsOf(timeline_)) names.insert({NameOfInstant(*instant), instant->time});
    return names;
  }

  bool Publish() override {
    const bool stays_open = there_.has_table() && CanStayOpen();
    if (there_.has_table() && !stays_open) to_->Delete(kConfigKey);
    std::vector<std::string> others;
    for (const auto& [key, bytes] : held_) {
      if (!IsInstantFile(key, timeline_.config())) others.push_back(key);
    }
    PutHeld(others, stays_open);
    PutHeld(instant_keys_, stays_open);
    RemoveStale();
    for (const auto& [writer, entry] : journals_) {
      Journal journal(*to_, writer);
      journal.Refresh();
      const JournalEntry stored = journal.newest().value_or(JournalEntry());
      if (stored.marker == entry.marker && stored.recent == entry.recent) continue;
      if (!journal.Append(entry)) return false;
      journal.RemoveOldEntries();
    }
    if (!stays_open) return CreateObject(*to_, kConfigKey, properties_);
    if (to_->Get(kConfigKey) != properties_) to_->Put(kConfigKey, properties_);
    return true;
  }

 private:
  std::string Read(const std::string& key) const {
    auto bytes = from_.Get(key);
    if (!bytes) throw ObjectChanged(from_.Describe(key), true);
    return std::move(*bytes);
  }

  // Files that may be large, and that change nothing until an instant or a pointer names them.
  bool IsBulk(std::string_view key) const {
    if (BaseName(key) == ArchiveManifest::kVersionName) return false;
    if (!key.starts_with(kMetadataTableOwnFolder))
      return key.starts_with(kMetadataTable) || key.starts_with(timeline_.config().archive_folder());
    return key.contains("/archived/") || key.contains("/history/");
  }

  // The keys of the instants' files to move, in the order in which they may appear at the destination.
  std::vector<std::string> ChooseInstantFiles() const {
    std::vector<const Instant*> instants = InstantsOf(timeline_);
    std::ranges::stable_sort(instants, {},
                             [](const Instant* instant) { return std::tie(instant->completed, instant->time); });
    std::vector<std::string> keys;
    for (const Instant* instant : instants) {
      const std::string& action = instant->action;
      if (!instant->is_completed() && (action == "restore" || action == "indexing")) {
        throw Error(ErrorKind::kUnavailable, "{} is in the middle of the {} {}; let Hudi finish it, and run again",
                    from_.root().ToString(), action, instant->time);
      }
      if (action == "savepoint" && terms_.is_current_only) continue;
      // Logs follow a compaction from its plan on. In version 6 they may hold a pending write's blocks.
      const bool is_whole =
          instant->is_completed() || (action == "deltacommit" && timeline_.config().has_first_layout());
      if (is_whole || action == "compaction") keys.push_back(instant->requested_key);
      if (is_whole) keys.insert(keys.end(), {instant->inflight_key, instant->completed_key});
    }
    std::erase(keys, "");
    return keys;
  }

  // The text of hoodie.properties at the destination. Only a property can tell of the versions that are not moved, or
  // that a pending clean has begun to delete.
  std::string MovedProperties() {
    const auto is_pending_clean = [](const Instant& service) {
      return service.action == "clean" && !service.is_completed();
    };
    std::string first_kept = terms_.is_current_only ? timeline_.end() : "";
    if (first_kept.empty() && std::ranges::any_of(timeline_.services(), is_pending_clean))
      first_kept = FirstKeptInstant(timeline_);
    Properties properties = timeline_.config().properties();
    if (!first_kept.empty()) properties[kHistoryStartKey] = first_kept;
    if (!lost_.empty()) properties[kLostHistoryKey] = Join({lost_.begin(), lost_.end()}, ",");
    return properties == timeline_.config().properties() ? properties_ : FormatProperties(properties);
  }

  // Whether the destination can be taken through the source's versions, one instant after another.
  bool CanStayOpen() const {
    const std::set<std::string> times = timeline_.CompletedTimes();
    if (there_.CompletedTimes() == times) return true;
    return !terms_.is_current_only && there_.config().version() == timeline_.config().version() &&
           times.contains(there_.end()) && std::ranges::all_of(there_.CompletedTimes(), [&](const std::string& time) {
             return time < timeline_.start() || times.contains(time);
           });
  }

  void PutHeld(const std::vector<std::string>& keys, bool keeps_order) {
    std::vector<char> is_there(keys.size());
    ParallelFor(keys.size(), terms_.transfers,
                [&](size_t i) { is_there[i] = static_cast<char>(to_->Get(keys[i]) == held_.at(keys[i])); });
    ParallelFor(keys.size(), keeps_order ? 1 : terms_.transfers, [&](size_t i) {
      if (is_there[i] == 0) to_->Put(keys[i], held_.at(keys[i]));
    });
  }

  // Deletes what an earlier round copied, and the source has since cleaned or archived. Data files go first: without
  // its instant, the files that a replace commit replaced would count again.
  void RemoveStale() {
    std::vector<std::string> stale;
    ListDataFolders(*to_, true, [&](ObjectInfo object) {
      if (FileName::Parse(BaseName(object.key)) && !named_.contains(Hash64(object.key)))
        stale.push_back(std::move(object.key));
    });
    ParallelFor(stale.size(), terms_.transfers, [&](size_t i) { to_->Delete(stale[i]); });
    stale.clear();
    for (ObjectInfo& file : ListSorted(*to_, {.folder = std::string(kOwnFolder), .keys_only = true})) {
      if (!IsWritersOwn(file.key) && file.key != kConfigKey && !named_.contains(Hash64(file.key)))
        stale.push_back(std::move(file.key));
    }
    // Oldest first, and of one instant the completed file last, so that it never looks pending.
    std::ranges::stable_partition(
        stale, [](const std::string& key) { return key.ends_with("requested") || key.ends_with("inflight"); });
    for (const std::string& key : stale) to_->Delete(key);
  }

  const Timeline& newest_;
  JournalReader read_journals_;
  const MoveTerms& terms_;
  ObjectStore& from_;
  std::shared_ptr<ObjectStore> to_;

  Timeline timeline_;
  std::map<std::string, JournalEntry> journals_;
  std::vector<std::string> instant_keys_;
  std::map<std::string, std::string>
      held_;  // the bytes of small files in .hoodie, which the source may archive at any time
  std::vector<std::string> bulk_;
  std::string properties_;
  std::set<std::string> lost_;          // the instants whose old files are missing
  std::unordered_set<uint64_t> named_;  // hashes of the keys that TakeInventory has named
  Timeline there_;
};

}  // namespace

std::unique_ptr<TableMove> NewMove(const Timeline& timeline, JournalReader read_journals, const MoveTerms& terms) {
  return std::make_unique<HudiMove>(timeline, std::move(read_journals), terms);
}

}  // namespace lakefeed::hudi
