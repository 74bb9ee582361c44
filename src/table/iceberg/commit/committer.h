#pragma once

#include <memory>
#include <string>

#include "table/file_access.h"
#include "table/iceberg/metadata.h"

namespace lakefeed::iceberg {

// The answer to one request to commit.
enum class CommitReply {
  kLanded,
  kRejected,  // this request changed nothing, although a resend of it may have
  kUnknown,   // it may have landed, or may yet land
};

// Reads and changes the pointer to one Iceberg table's current metadata. There are three kinds: by path, by swapping a
// catalog's pointer, and through a REST catalog. One thread at a time.
class Committer {
 public:
  virtual ~Committer() = default;

  // The table's metadata as of the last Refresh, or of a commit that landed. exists() is false if there is no table.
  const Metadata& current() const { return current_; }
  virtual void Refresh() = 0;

  // Where the table will be created, if it does not exist. Empty if that is not known until it does.
  virtual std::string PlannedLocation() const = 0;
  // Throws kConfig if the table can only be read.
  virtual void RequireWritable() const {}
  // Whether a new table is made by Create. If not, its first Commit makes it, from a `base` that has no file.
  virtual bool creates_empty_tables() const { return false; }
  // Where Create would put a table like `draft`. Empty if the catalog does not tell.
  virtual std::string Propose(const Metadata& /*draft*/) { return PlannedLocation(); }
  // Whether any of the catalog's tables, under whatever name, may have this metadata file. True if that is unknown.
  virtual bool MayHold(const std::string& /*file*/) { return true; }
  // Creates a table like `draft` unless there is one, and refreshes.
  virtual void Create(const Metadata& /*draft*/) {}

  // Applies `updates`, spelt as in the REST protocol, if the main branch, the schema and the partition spec are still
  // those of `base`. If the table exists, `base` must be current().
  virtual CommitReply Commit(const Metadata& base, const Json& updates) = 0;
  // Tells readers of the newest commit, as by a version hint. Follows a commit, and may fail without harm.
  virtual void Announce() {}
  // Deletes metadata files that the table no longer keeps. Follows a commit, and may fail without harm.
  virtual void RemoveOldMetadata() {}

  // Makes `file` the table's metadata if the table is still at current(), or registers it if there is no table. Then
  // refreshes, so current() shows the outcome. Only for a table in a catalog.
  virtual void Repoint(const std::string& /*file*/) { Require(false, "only a catalog repoints a table"); }
  // Throws kConfig unless Repoint can switch a table that exists. `may_drop` allows it to drop and register the table.
  virtual void RequireRepointable(bool /*may_drop*/) const {}
  // Completes a Repoint whose process died after it had switched the table.
  virtual void FinishRepoint() {}
  // Keeps all other writers from committing, until Release or Repoint. Does nothing for a table without a catalog.
  virtual void Hold() {}
  // Lets other writers commit again after Hold. Does nothing if they are not held.
  virtual void Release() {}

 protected:
  Metadata current_;
};

// A committer for a table without a catalog: the table's folder or, for reading only, one metadata file.
std::unique_ptr<Committer> OpenPathCommitter(const TableAddress& address, FileAccess& access, const Runtime& runtime);
// A committer that writes each metadata file itself, and then swaps a catalog's pointer to it.
std::unique_ptr<Committer> OpenSwapCommitter(const TableAddress& address, FileAccess& access, const Runtime& runtime);
// A committer for a table in a REST catalog. It makes `access` use the credentials that the catalog lends.
std::unique_ptr<Committer> OpenRestCommitter(const TableAddress& address, FileAccess& access, const Runtime& runtime);

// The committer that suits the address. It reads nothing of the table until Refresh. `access` and `runtime` must
// outlive it.
inline std::unique_ptr<Committer> OpenCommitter(const TableAddress& address, FileAccess& access,
                                                const Runtime& runtime) {
  if (!address.has_catalog()) return OpenPathCommitter(address, access, runtime);
  return (address.catalog.is_rest() ? OpenRestCommitter : OpenSwapCommitter)(address, access, runtime);
}

// The file that names the current version of a table without a catalog.
inline constexpr std::string_view kVersionHintKey = "metadata/version-hint.text";
// The number in a name like v3.metadata.json; nothing for any other name.
std::optional<int64_t> NumberOfMetadataFile(std::string_view key);

// Parses a metadata file. Throws DamagedTableFile, which names `file`, if it is damaged.
inline Metadata DecodeMetadata(std::string_view bytes, const std::string& file, const FileAccess& access) {
  Metadata metadata;
  access.Decoding(file, [&] { metadata = Metadata::Parse(bytes, file); });
  return metadata;
}

}  // namespace lakefeed::iceberg
