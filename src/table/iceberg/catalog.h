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
class Catalog {
 public:
  virtual ~Catalog() = default;

  // As of the last Refresh, or of a commit that landed.
  const Metadata& current() const { return current_; }
  virtual void Refresh() = 0;

  // Where the table will be if it does not exist. Empty if that is not known until it does.
  virtual std::string PlannedLocation() const = 0;
  // Throws kConfig if the table can only be read.
  virtual void RequireWritable() const {}
  // Whether a new table is made by Create. If not, its first commit makes it, from a `base` that has no file.
  virtual bool creates_empty_tables() const { return false; }
  // Makes a table like `draft` unless there is one, and refreshes.
  virtual void Create(const Metadata& /*draft*/) {}

  // Applies the updates if the main branch, the schema and the spec are still those of `base`, which is current().
  virtual CommitReply Commit(const Metadata& base, const Json& updates) = 0;
  // What follows a commit, and may fail without harm: telling readers of it, and deleting old metadata files.
  virtual void Announce() {}
  virtual void Trim() {}

 protected:
  Metadata current_;
};

// No catalog: the table's folder, or for reading, one metadata file.
std::unique_ptr<Catalog> OpenPathCatalog(const TableAddress& address, FileAccess& access, const Runtime& runtime);
std::unique_ptr<Catalog> OpenSqlCatalog(const TableAddress& address, FileAccess& access, const Runtime& runtime);
// Lends its credentials to `access`.
std::unique_ptr<Catalog> OpenRestCatalog(const TableAddress& address, FileAccess& access, const Runtime& runtime);

inline Metadata DecodeMetadata(std::string_view bytes, const std::string& file, const FileAccess& access) {
  Metadata metadata;
  access.Decoding(file, [&] { metadata = Metadata::Parse(bytes, file); });
  return metadata;
}

}  // namespace lakefeed::iceberg
