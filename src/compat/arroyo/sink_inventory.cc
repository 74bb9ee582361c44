#include "compat/arroyo/sink_inventory.h"

#include <algorithm>

#include "base/hidden.h"
#include "base/text.h"

namespace lakefeed::arroyo {
namespace {

using Step = SinkFile::Step;

// Whether a key has an empty part, as the marker object of a folder has.
bool HasEmptyName(std::string_view key) { return std::ranges::contains(SplitText(key, '/'), std::string_view()); }

// Whether a file's upload is still open, if the store tells. Throws kData if the upload holds other bytes than the
// checkpoint says.
std::optional<bool> IsUploading(const SinkFile& file, ObjectStore& store) {
  if (!file.upload) return false;
  try {
    const auto bytes = store.foreign_parts().Measure({file.key, file.upload->id}, file.upload->parts);
    if (!bytes) return std::nullopt;
    if (*bytes == file.head_bytes || (file.may_be_longer && *bytes > file.head_bytes)) return true;
    throw DamagedFile("its parts have {} bytes, and not {}", *bytes, file.head_bytes);
  } catch (const UploadGone&) {
    return false;
  } catch (const DamagedFile& damage) {
    throw Error(ErrorKind::kData, "the checkpoint is damaged, or not the job's last: for {}, {}; restore it",
                store.Describe(file.key), damage.what());
  }
}

[[noreturn]] void ThrowNameUsedBefore(const std::string& where, bool is_table) {
  throw Error(ErrorKind::kData, "{} is not finished yet, and the {} another file of that name; {}", where,
              is_table ? "table has or had" : "folder has",
              is_table ? "resume the job in Arroyo with a new file prefix, stop it with a checkpoint, and import that"
                       : "give that one another name, and run again");
}

class SinkInventory {
 public:
  SinkInventory(std::vector<SinkFile>& files, ObjectStore& store, const Evidence& evidence)
      : files_(files), store_(store), evidence_(evidence) {}

  void Run(Findings& findings) {
    FindOthers();
    for (SinkFile& file : files_) Decide(file);
    if (!unsure_.empty()) {
      throw Error(ErrorKind::kData,
                  "cannot tell whether Arroyo committed {}: the table does not name it now, and its history since the "
                  "checkpoint was cleaned away. Look for those rows in the table, and then pass --assume committed or "
                  "--assume uncommitted",
                  FirstAndMore(unsure_));
    }
    if (!later_.empty()) {
      findings.risks.emplace_back(
          Risk::kLaterFiles,
          fmt::format("{} came after the checkpoint. If Arroyo wrote that, its rows will repeat: import a later "
                      "checkpoint, or if there is none, remove it",
                      FirstAndMore(later_)));
    }
    if (!missing_.empty()) {
      findings.risks.emplace_back(
          Risk::kMissingFiles,
          fmt::format("{} is neither in place nor being uploaded, so its rows will be missing; is the target the job's "
                      "sink?",
                      FirstAndMore(missing_)));
    }
  }

 private:
  bool IsInCheckpoint(const std::string& key) const {
    return std::ranges::binary_search(files_, key, {}, &SinkFile::key);
  }

  bool IsAppendedLater(const KnownFiles& table, const std::string& key) const {
    return std::ranges::any_of(std::array{key, PercentDecode(key)}, [&](const std::string& spelling) {
      return table.appended_ms.contains(spelling) && table.appended_ms.at(spelling) > evidence_.checkpoint_ms;
    });
  }

  void FindOthers() {
    if (evidence_.table && evidence_.table_exists) {
      std::set<std::string> decoded;
      for (const SinkFile& file : files_) decoded.insert(PercentDecode(file.key));
      for (const auto& [key, time_ms] : evidence_.table->appended_ms) {
        if (time_ms > evidence_.checkpoint_ms && !IsInCheckpoint(key) && !decoded.contains(key))
          later_.push_back(key.contains("://") || key.starts_with('/') ? key : store_.Describe(key));
      }
      return;
    }
    store_.List({}, [&](const ObjectInfo& object) {
      if (IsHidden(object.key) || HasEmptyName(object.key) || IsInCheckpoint(object.key)) return;
      if (evidence_.table && object.modified_ms <= evidence_.checkpoint_ms) {
        throw Error(ErrorKind::kConfig,
                    "the target is no table yet, and a new one would leave out {}; if the job wrote plain files, set "
                    "the target's `format` to parquet or json",
                    store_.Describe(object.key));
      }
      if (object.modified_ms > evidence_.checkpoint_ms) later_.push_back(store_.Describe(object.key));
    });
    std::ranges::sort(later_);
  }

  // Returns whether the file's temporary file is there, and takes its size if that was unknown.
  bool MeasureTemporary(SinkFile& file) const {
    const auto temporary = file.temporary.empty() ? std::nullopt : store_.Stat(file.temporary);
    if (!temporary) return false;
    if (std::exchange(file.may_be_longer, false)) file.head_bytes = temporary->size;
    if (temporary->size >= file.head_bytes) return true;
    throw Error(ErrorKind::kData, "{} has {} bytes, and had {} at the checkpoint; restore it",
                store_.Describe(file.temporary), temporary->size, file.head_bytes);
  }

  void Decide(SinkFile& file) {
    const std::string where = store_.Describe(file.key);
    const std::optional<bool> upload_state = IsUploading(file, store_);
    const bool is_uploading = upload_state == true;
    const auto object = store_.Stat(file.key);
    const bool has_temporary = MeasureTemporary(file);
    if (evidence_.table && Names(*evidence_.table, file.key)) {
      const bool is_another =
          file.is_open ? !IsAppendedLater(*evidence_.table, file.key) : object && !file.Fits(*object);
      if (is_uploading || has_temporary || is_another) ThrowNameUsedBefore(where, true);
      if (file.is_open) later_.push_back(where);
      return;
    }
    if (is_uploading && object && !evidence_.table) ThrowNameUsedBefore(where, false);
    if (evidence_.table && (file.key.ends_with(".json") || file.key.ends_with(".json.gz")))
      throw Error(ErrorKind::kConfig, "the job wrote plain files, such as {}; set the target's `format` to json",
                  where);
    // Arroyo puts a file in place before it commits it.
    const bool is_uncommitted =
        file.is_open || is_uploading || (has_temporary && !object) || evidence_.found_lacking.contains(file.key);
    if (!is_uncommitted && !(evidence_.table ? evidence_.table->is_whole : object.has_value())) {
      if (evidence_.was_committed == true) return;
      if (evidence_.table && !evidence_.was_committed) return unsure_.push_back(where);
    }
    file.needs_commit = evidence_.table.has_value();

    const bool is_all_tail = file.is_open && !file.upload && file.temporary.empty();
    const bool is_in_place = object && file.Fits(*object) && (!is_all_tail || store_.Get(file.key) == file.tail);
    // V2 writes a small file before the checkpoint that closes it has ended. No reader of a table has seen that.
    const bool may_replace = is_uploading || (is_all_tail && evidence_.table && !is_in_place);
    if (object && !may_replace) {
      if (!is_in_place) RecordOtherBytes(file, *object);
      return file.MatchTo(*object);
    }
    file.step = file.upload ? Step::kComplete : (is_all_tail || has_temporary ? Step::kWrite : Step::kLeaveOut);
    if (file.step == Step::kLeaveOut || (file.upload && upload_state == false)) missing_.push_back(where);
  }

  void RecordOtherBytes(SinkFile& file, const ObjectInfo& object) {
    if (file.is_open && object.modified_ms < evidence_.checkpoint_ms && !evidence_.table)
      ThrowNameUsedBefore(store_.Describe(file.key), false);
    if (!file.is_open) {
      throw Error(ErrorKind::kData, "{} has {} bytes, and the job closed it with {}; move that other file away",
                  store_.Describe(file.key), object.size, file.bytes());
    }
    later_.push_back(store_.Describe(file.key));
    file.rows.reset();
  }

  std::vector<SinkFile>& files_;
  ObjectStore& store_;
  const Evidence& evidence_;
  std::vector<std::string> later_;
  std::vector<std::string> missing_;
  std::vector<std::string> unsure_;
};

}  // namespace

// A writer that does not escape a key's percent signs in a Delta log names it as if it were decoded.
bool Names(const KnownFiles& table, const std::string& key) {
  return table.named.contains(key) || table.named.contains(PercentDecode(key));
}

void TakeSinkInventory(std::vector<SinkFile>& files, ObjectStore& store, const Evidence& evidence, Findings& findings) {
  SinkInventory(files, store, evidence).Run(findings);
}

}  // namespace lakefeed::arroyo
