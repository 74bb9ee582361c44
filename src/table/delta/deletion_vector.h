#pragma once

#include <string>

#include "base/json_fwd.h"
#include "table/deletes.h"
#include "table/file_access.h"

namespace lakefeed::delta {

inline constexpr std::string_view kVectorFilePrefix = "deletion_vector_";

// The file that a `deletionVector` of the table at `root` names; empty if it is inline.
std::string VectorPath(const Json& descriptor, const Location& root);
// The rows that it marks. Throws DamagedFile for the descriptor, and kData for its file.
RowSet ReadDeletionVector(const Json& descriptor, const Location& root, FileAccess& access);

// The deletion vectors of one commit.
class VectorFile {
 public:
  explicit VectorFile(std::string uuid_bytes) : uuid_(std::move(uuid_bytes)) {}

  // Gives its descriptor.
  Json Add(const RowSet& rows);
  // Unless it is empty.
  void Store(ObjectStore& table) const;

 private:
  std::string uuid_;
  std::string bytes_ = "\x01";  // the version
};

}  // namespace lakefeed::delta
