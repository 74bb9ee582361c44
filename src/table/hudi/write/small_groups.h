#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "format/batch.h"
#include "table/file_access.h"
#include "table/hudi/write/group_watch.h"

namespace lakefeed::hudi {

// The groups that new rows join before they begin another. Only a replace commit ends a group, and that cannot be
// archived until the files that it replaced expire. So a pipeline's compaction or delete leaves a group *vacant*, with
// an empty file, to be used again; and in a table that has come to that, tiny groups take more rows, as in Hudi.
class SmallGroups {
 public:
  // Each with its base file. The first call lists the table's files.
  std::map<GroupId, SliceFile> In(const Timeline& timeline, bool with_tiny);

 private:
  std::optional<GroupWatch> watch_;
  std::map<GroupId, SliceFile> groups_;
  bool has_had_vacancy_ = false;
};

bool IsVacant(const SliceFile& base);

// Gives the rows of a base file as they stand in the file `name`, which has `schema`. Thread-safe.
using RowCarrier = std::function<BatchStream(const SliceFile& base, const std::string& name)>;
// Null unless `schema`, which must outlive it, has room for all that the table's files hold.
RowCarrier CarrierInto(const Schema& schema, Timeline& timeline, std::shared_ptr<FileAccess> access);

}  // namespace lakefeed::hudi
