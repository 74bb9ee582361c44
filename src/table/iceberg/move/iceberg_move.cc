// A folder shows a table as soon as it holds a metadata file, so the current one is written before the earlier ones.

#include "table/iceberg/move/iceberg_move.h"

#include <algorithm>

#include "base/checksum.h"
#include "base/log.h"
#include "base/text.h"
#include "table/iceberg/move/metadata_mover.h"
#include "table/table.h"

namespace lakefeed::iceberg {
namespace {

// Few earlier metadata files are moved at once, because each is held in memory as a JSON tree.
constexpr int kEarlierFilesAtOnce = 4;

Json WithoutLog(Json json) {
  json.erase("metadata-log");
  return json;
}

class IcebergMove final : public TableMove {
 public:
  IcebergMove(Committer& committer, FileAccess& access, const MoveTerms& terms, const Runtime& runtime)
      : committer_(committer),
        access_(access),
        terms_(terms),
        runtime_(runtime),
        to_(terms.access->StoreAt(terms.to.path)),
        catalog_access_(terms.to, runtime),
        mover_(access, terms) {
    if (terms.is_in_place && !HasArrived()) committer.RequireRepointable(terms.may_drop_entry);
  }

  std::string TableId() const override { return MemberOr<std::string>(committer_.current().json(), "table-uuid", ""); }
  std::string Version() const override { return VersionName(committer_.current()); }
  bool sets_properties() const override { return true; }
  bool HasArrived() const override {
    return terms_.is_in_place && access_.Locate(committer_.current().location()) == terms_.to.path;
  }
  void FinishArrival() override { committer_.FinishRepoint(); }

  void Pin() override { pinned_ = committer_.current(); }

  CommitNames ReadDestination() override {
    if (terms_.is_in_place) return {};
    there_ = OpenCommitter(terms_.to, catalog_access_, runtime_);
    there_->Refresh();
    return there_->current().exists() ? CommitNames{NameOf(there_->current())} : CommitNames();
  }

  void TakeInventory(const NamedFileVisitor& visit) override {
    access_.Decoding(pinned_.file(), [&] { mover_.TakeInventory(pinned_, visit); });
  }

  CommitNames Prepare(const SizeFinder& size_of) override {
    access_.Decoding(pinned_.file(), [&] {
      mover_.MoveSnapshots(pinned_, size_of);
      Json json = mover_.MoveJson(pinned_);
      if (json.is_null()) throw ObjectChanged(pinned_.file(), false);
      WarnOfOldPlace(json);
      moved_ = Complete(std::move(json));
    });
    return {NameOf(moved_)};
  }

  bool Publish() override {
    const std::string name(BaseName(moved_.file()));
    const std::string key = "metadata/" + name;
    const auto number = NumberOfMetadataFile(name);
    if (!terms_.to.has_catalog() && number) {
      if (!IsThere() && !CreateObject(*to_, key, moved_.Encode())) return false;
    } else if (!IsThere()) {
      to_->Put(key, moved_.Encode());
    }
    if (!terms_.to.has_catalog())
      to_->Put(kVersionHintKey,
               number ? std::to_string(*number) : name.substr(0, std::min(name.find(".gz"), name.find(".metadata"))));
    WriteEarlierFiles();
    if (!terms_.to.has_catalog() || IsThere()) return true;
    Committer& committer = terms_.is_in_place ? committer_ : *there_;
    if (terms_.is_in_place && Version() != VersionName(pinned_)) return false;
    committer.Repoint(moved_.file());
    // After a move in place, the table's writers may already have committed on top of our file.
    return committer.current().exists() && committer.current().location() == moved_.location() &&
           (terms_.is_in_place || committer.current().file() == moved_.file());
  }

  void Hold() override { committer_.Hold(); }
  void Release() override { committer_.Release(); }

 private:
  std::string NameOf(const Metadata& version) const {
    if (terms_.to.has_catalog()) return version.file();
    return fmt::format("{}:{:016x}", BaseName(version.file()), Hash64(DumpJson(version.json())));
  }

  bool IsThere() const { return there_ && there_->current().exists() && NameOf(there_->current()) == NameOf(moved_); }
  std::string PathOfName(std::string_view name) const {
    return mover_.files().PathOfKey(fmt::format("metadata/{}", name));
  }

  void WarnOfOldPlace(const Json& moved) const {
    for (const auto& [key, value] : Member(moved, "properties").items()) {
      const std::string text = value.is_string() ? value.get<std::string>() + "/" : "";
      if (text.contains(pinned_.location() + "/") && value == Member(pinned_.json().at("properties"), key))
        WarnOnce(fmt::format("the table property {} names the old place, and is left as it is", key));
    }
  }

  // Turns the moved JSON into Metadata, by choosing its file name and its metadata log.
  Metadata Complete(Json json) {
    Metadata there = there_ && !terms_.to.has_catalog() ? there_->current() : Metadata();
    if (there.exists() && WithoutLog(there.json()) == WithoutLog(json)) {
      ChooseEarlierFiles();
      return there;
    }
    std::string name(BaseName(pinned_.file()));
    if (there.exists()) {
      // One new file takes the destination to the pinned version, and cannot overwrite a commit made there.
      Json& log = json["metadata-log"] = MemberOr(there.json(), "metadata-log", Json::array());
      if (const auto number = NumberOfMetadataFile(BaseName(there.file())))
        name = fmt::format("v{}{}.metadata.json", *number + 1, there.wants_gzip() ? ".gz" : "");
      if (name != BaseName(there.file()))
        log.push_back({{"metadata-file", PathOfName(BaseName(there.file()))},
                       {"timestamp-ms", there.json().at("last-updated-ms")}});
      log.erase(log.begin(), log.end() - std::min<int64_t>(std::ssize(log), pinned_.earlier_files_max()));
      return {std::move(json), PathOfName(name)};
    }
    json["metadata-log"] = ChooseEarlierFiles();
    // A catalog numbers its next file after this one's name, and Java takes a name like v3 for a table without one.
    const auto number = NumberOfMetadataFile(name);
    if ((number && !terms_.is_in_place && terms_.to.has_catalog()) || TableFormatMarkedBy("metadata/" + name).empty()) {
      const Md5::Digest id = Md5::Of(TableId() + VersionName(pinned_));
      name = fmt::format("{:05}-{}.metadata.json", number.value_or(0), FormatUuid(std::string_view(id)));
    }
    // A REST catalog tests this number at each commit of ours, so one that was planned at the old place fails.
    if (terms_.is_in_place && terms_.to.catalog.is_rest())
      json["last-column-id"] = json.at("last-column-id").get<int>() + 1;
    return {std::move(json), PathOfName(name)};
  }

  // The JSON of an earlier metadata file at the new place. Null if the file is gone, or needs a snapshot that is.
  Json MoveEarlierFile(const std::string& file) const {
    const Location place = access_.Locate(file);
    if (!terms_.placement.KeyInside(place) && !access_.Locate(pinned_.MetadataFolder()).Contains(place)) return {};
    try {
      Json json;
      access_.Decoding(file, [&] { json = mover_.MoveJson(Metadata::Parse(access_.Read(file), file)); });
      return json;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kData) throw;
      return {};
    }
  }

  Json ChooseEarlierFiles() {
    Json log = Json::array();
    if (terms_.is_current_only) return log;
    std::vector<std::string> unread = pinned_.EarlierFiles();
    std::erase_if(unread, [&](const std::string& file) { return !can_move_.emplace(file, false).second; });
    ParallelFor(unread.size(), kEarlierFilesAtOnce,
                [&](size_t i) { can_move_.at(unread[i]) = !MoveEarlierFile(unread[i]).is_null(); });
    std::set<std::string> names = {std::string(BaseName(pinned_.file()))};
    for (Json entry : Member(pinned_.json(), "metadata-log")) {
      const std::string file = entry.at("metadata-file");
      if (!can_move_.at(file) || !names.emplace(BaseName(file)).second) continue;
      entry["metadata-file"] = PathOfName(BaseName(file));
      log.push_back(std::move(entry));
    }
    return log;
  }

  // Writes the earlier metadata files. The log in each lists the ones before it.
  void WriteEarlierFiles() const {
    const Json& log = moved_.json().at("metadata-log");
    std::map<std::string_view, std::string> sources;
    for (const auto& [file, can_move] : can_move_) {
      if (can_move) sources.emplace(BaseName(file), file);
    }
    ParallelFor(log.size(), kEarlierFilesAtOnce, [&](size_t i) {
      const std::string path = log[i].at("metadata-file");
      const std::string key = fmt::format("metadata/{}", BaseName(path));
      const auto source = sources.find(BaseName(path));
      Json json = source == sources.end() || to_->Stat(key) ? Json() : MoveEarlierFile(source->second);
      if (json.is_null()) return;
      json["metadata-log"] = Json::array_t(log.begin(), log.begin() + static_cast<int64_t>(i));
      to_->Put(key, Metadata(std::move(json), path).Encode());
    });
  }

  Committer& committer_;
  FileAccess& access_;
  const MoveTerms& terms_;
  const Runtime& runtime_;
  std::shared_ptr<ObjectStore> to_;
  FileAccess catalog_access_;  // separate from terms_.access, so that no file is copied with the catalog's credentials
  std::unique_ptr<Committer> there_;
  MetadataMover mover_;
  Metadata pinned_;
  Metadata moved_;
  std::map<std::string, bool> can_move_;  // by earlier metadata file
};

}  // namespace

std::unique_ptr<TableMove> NewMove(Committer& committer, FileAccess& access, const MoveTerms& terms,
                                   const Runtime& runtime) {
  return std::make_unique<IcebergMove>(committer, access, terms, runtime);
}

}  // namespace lakefeed::iceberg
