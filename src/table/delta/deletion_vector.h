#pragma once

#include <string>

#include "base/json_fwd.h"
#include "table/file_access.h"
#include "table/read/deletes.h"

namespace lakefeed::delta {

inline constexpr std::string_view kVectorFilePrefix = "deletion_vector_";

// The path of the file that a `deletionVector` descriptor names in the table at `root`; empty if the vector is inline.
// Throws kConfig for an unknown storage type.
std::string VectorPath(const Json& descriptor, const Location& root);
// The rows that a `deletionVector` descriptor marks as deleted. Throws DamagedFile if the descriptor is damaged, and
// kData if the file that it names is missing or damaged.
RowSet ReadDeletionVector(const Json& descriptor, const Location& root, FileAccess& access);

// Collects the deletion vectors of one commit, and stores them as one file.
class VectorFile {
 public:
  // The file is named after the UUID, which is given as 16 bytes.
  explicit VectorFile(std::string uuid_bytes) : uuid_(std::move(uuid_bytes)) {}

  // Appends a vector, and returns the `deletionVector` descriptor that names it.
  Json Add(const RowSet& rows);
  // Writes the file at the table's root. Does nothing if no vector was added.
  void Store(ObjectStore& table) const;

 private:
  std::string uuid_;
  std::string bytes_ = "\x01";  // the version
};

}  // namespace lakefeed::delta
