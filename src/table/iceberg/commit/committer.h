#pragma once

#include <memory>
#include <string>

#include "table/file_access.h"
#include "table/iceberg/metadata.h"

namespace lakefeed::iceberg {

enum class CommitReply {
  kLanded,
  kRejected,  // this request changed nothing, although a resend of it may have
  kUnknown,   // it may have landed, or may yet land
};

// What holds the pointer to one table's metadata. One thread at a time.
class Committer {
 public:
  virtual ~Committer() = default;

  // As of the last Refresh, or of a commit that landed.
  const Metadata& current() const { return current_; }
  virtual void Refresh() = 0;

  // Where the table will be if it does not exist. Empty if that is not known until it does.
  virtual std::string PlannedLocation() const = 0;
  // Throws kConfig if the table can only be read.
  virtual void RequireWritable() const {}
  // Whether a new table is made by Create. If not, its first commit makes it, from a `base` that has no file.
  virtual bool creates_empty_tables() const { return false; }
  // Where Create would put a table like `draft`. Empty if the catalog does not tell.
  virtual std::string Propose(const Metadata& /*draft*/) { return PlannedLocation(); }
  // Whether any of the catalog's tables, under whatever name, may have this metadata file.
  virtual bool MayHold(const std::string& /*file*/) { return true; }
  // Makes a table like `draft` unless there is one, and refreshes.
  virtual void Create(const Metadata& /*draft*/) {}

  // Applies the updates if the main branch, the schema and the spec are still those of `base`, which is current().
  virtual CommitReply Commit(const Metadata& base, const Json& updates) = 0;
  // What follows a commit, and may fail without harm: telling readers of it, and deleting old metadata files.
  virtual void Announce() {}
  virtual void RemoveOldMetadata() {}

  // For a catalog that names its tables. Makes `file` the table's metadata if it is still at current(), or registers
  // it if there is no table. Refreshes, which tells the outcome.
  virtual void Repoint(const std::string& /*file*/) { Require(false, "only a catalog repoints a table"); }
  // Throws kConfig unless Repoint can switch a table that exists. `may_drop` allows it to drop and register the table.
  virtual void RequireRepointable(bool /*may_drop*/) const {}
  // For a process that died in Repoint after the switch.
  virtual void FinishRepoint() {}
  // Keeps all other writers from committing until Release, which Repoint includes.
  virtual void Hold() {}
  virtual void Release() {}

 protected:
  Metadata current_;
};

// No catalog: the table's folder, or for reading, one metadata file.
std::unique_ptr<Committer> OpenPathCommitter(const TableAddress& address, FileAccess& access, const Runtime& runtime);
std::unique_ptr<Committer> OpenSwapCommitter(const TableAddress& address, FileAccess& access, const Runtime& runtime);
// Lends its credentials to `access`.
std::unique_ptr<Committer> OpenRestCommitter(const TableAddress& address, FileAccess& access, const Runtime& runtime);

inline std::unique_ptr<Committer> OpenCommitter(const TableAddress& address, FileAccess& access,
                                                const Runtime& runtime) {
  if (!address.has_catalog()) return OpenPathCommitter(address, access, runtime);
  return (address.catalog.is_rest() ? OpenRestCommitter : OpenSwapCommitter)(address, access, runtime);
}

// Of a table without a catalog: the file that names its current version, and the number in a name like
// v3.metadata.json.
inline constexpr std::string_view kVersionHintKey = "metadata/version-hint.text";
std::optional<int64_t> NumberOfMetadataFile(std::string_view key);

inline Metadata DecodeMetadata(std::string_view bytes, const std::string& file, const FileAccess& access) {
  Metadata metadata;
  access.Decoding(file, [&] { metadata = Metadata::Parse(bytes, file); });
  return metadata;
}

}  // namespace lakefeed::iceberg
