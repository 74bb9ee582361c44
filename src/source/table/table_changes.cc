#include "source/table/table_changes.h"

#include <algorithm>

#include "table/read/sift.h"

namespace lakefeed {
namespace {

// Far from the ids that tables give, and below those that Iceberg reserves.
constexpr int kChangeTypeId = 2'000'000'001;
constexpr int kCommitVersionId = 2'000'000'002;

Field ChangeTypeField() {
  return {.name = std::string(kChangeTypeColumn), .type = {TypeKind::kString}, .id = kChangeTypeId};
}

}  // namespace

TableChanges::TableChanges(std::shared_ptr<const TableSnapshot> table, const TableSourceConfig& config,
                           const Runtime& runtime)
    : table_(std::move(table)),
      extended_(WithFiles(*table_, {})),
      config_(config),
      runtime_(runtime),
      key_(config.key.empty() ? table_->key : std::vector<size_t>()) {
  const Schema& schema = table_->schema;
  for (const std::string& name : config.key) {
    const auto column = schema.Named(name);
    if (!column)
      throw Error(ErrorKind::kConfig, "{} has no column '{}' for the source's `key`", config.Describe(), name);
    key_.push_back(*column);
  }
  if (config.changes == Changes::kEmit && schema.Named(kChangeTypeColumn)) {
    throw Error(ErrorKind::kConfig,
                "{} has a column {} of its own, so it cannot have `changes: emit`; use fail or skip", config.Describe(),
                kChangeTypeColumn);
  }
  for (size_t i = 0; i < table_->own_columns; ++i) {
    if (!std::ranges::contains(config.shown_own_columns, schema.fields[i].name))
      hidden_.push_back(schema.fields[i].name);
  }
  for (const Field& added :
       {ChangeTypeField(),
        {.name = std::string(kCommitVersionColumn), .type = {TypeKind::kInt64}, .id = kCommitVersionId}}) {
    if (schema.Named(added.name)) continue;
    extended_->schema.fields.push_back(added);
    if (added.id != kChangeTypeId || config.changes != Changes::kEmit) hidden_.push_back(added.name);
  }
}

bool TableChanges::Add(const TableCommit& commit) {
  if (!commit.feed.empty()) return AddFeed(commit);
  if (config_.changes == Changes::kSkip && commit.added.empty()) {
    warnings_.push_back(fmt::format("skipped the rows that {} deleted", commit.name));
    return true;
  }
  RowDiff diff;
  try {
    diff = CompareRows(table_, commit, key_, runtime_);
  } catch (const DamagedTableFile& error) {
    table_->access->ThrowGone(
        fmt::format("cannot compare the rows before and after {}, which may have changed a column's type ({})",
                    commit.name, error.what()));
  }
  if (config_.changes == Changes::kEmit) {
    std::erase_if(diff.of(ChangeType::kDelete), [&](const DataFile& file) { return !HasRows(file); });
    for (size_t type = 0; type < diff.files.size(); ++type)
      AddFiles(std::move(diff.files[type]), static_cast<ChangeType>(type), commit.number);
    return true;
  }
  const bool changes_rows =
      !diff.of(ChangeType::kPreimage).empty() ||
      std::ranges::any_of(diff.of(ChangeType::kDelete), [&](const DataFile& file) { return HasRows(file); });
  if (changes_rows && config_.changes == Changes::kFail) return false;
  std::vector<DataFile>& inserted = diff.of(ChangeType::kInsert);
  if (changes_rows && key_.empty() && !inserted.empty()) {
    warnings_.push_back(fmt::format(
        "skipped the {} that {} wrote, since it also removed rows; to tell new rows from updated ones, give the "
        "source a `key`",
        CountOf(EstimateRows(inserted), "row"), commit.name));
    return true;
  }
  if (changes_rows) warnings_.push_back(fmt::format("skipped the rows that {} updated or deleted", commit.name));
  AddFiles(std::move(inserted), ChangeType::kInsert, commit.number);
  return true;
}

bool TableChanges::AddFeed(const TableCommit& commit) {
  const auto naming = std::make_shared<FieldNaming>(table_->naming);
  naming->root.fields.push_back({kChangeTypeId, {std::string(kChangeTypeColumn)}});
  std::vector<DataFile> files = commit.feed;
  for (DataFile& file : files) {
    file.naming = naming;
    file.constants[kCommitVersionId] = Int128{commit.number};
  }
  const auto only = [&](const DataFile& file, auto first, auto end) {
    return Sifted(extended_, file, {.fields = {ChangeTypeField()}}, HasTextAmong({first, end}));
  };
  if (config_.changes == Changes::kEmit) {
    const auto* const postimage = kChangeTypeNames.begin() + static_cast<size_t>(ChangeType::kPostimage);
    for (const DataFile& file : files)
      files_.push_back(config_.orders_feed ? only(file, kChangeTypeNames.begin(), postimage) : file);
    for (const DataFile& file : files) {
      if (config_.orders_feed) files_.push_back(only(file, postimage, kChangeTypeNames.end()));
    }
    return true;
  }
  const auto* const insert = kChangeTypeNames.begin() + static_cast<size_t>(ChangeType::kInsert);
  if (std::ranges::any_of(
          files, [&](const DataFile& file) { return HasRows(only(file, kChangeTypeNames.begin(), insert)); })) {
    if (config_.changes == Changes::kFail) return false;
    warnings_.push_back(fmt::format("skipped the rows that {} updated or deleted", commit.name));
  }
  for (const DataFile& file : files) {
    if (DataFile inserted = only(file, insert, insert + 1); HasRows(inserted)) files_.push_back(std::move(inserted));
  }
  return true;
}

bool TableChanges::HasRows(const DataFile& file) const {
  if (file.rows > 0 && !file.deleted_rows && file.key_deletes.empty()) return true;
  return ReadDataFile(*extended_, file, {})() != nullptr;
}

void TableChanges::AddFiles(std::vector<DataFile> files, ChangeType type, int64_t version) {
  for (DataFile& file : files) {
    // Hudi's incremental query gives nothing for a commit that only deleted.
    if (config_.changes == Changes::kLastStates && !HasRows(file)) continue;
    file.constants[kChangeTypeId] = std::string(kChangeTypeNames[static_cast<size_t>(type)]);
    file.constants[kCommitVersionId] = Int128{version};
    files_.push_back(std::move(file));
  }
}

std::shared_ptr<const TableSnapshot> TableChanges::Rows() const { return WithFiles(*extended_, files_); }

}  // namespace lakefeed
