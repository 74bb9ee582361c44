#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "format/batch.h"
#include "table/file_access.h"
#include "table/hudi/write/group_watch.h"

namespace lakefeed::hudi {

// Tracks the file groups that new rows join before they begin another. Only a replace commit ends a group, and that
// cannot be archived until the files that it replaced expire. So a pipeline's compaction or delete instead leaves a
// group *vacant*, with an empty base file, to be used again. Once a table has had a vacant group, its tiny groups take
// more rows too, as in Hudi.
class SmallGroups {
 public:
  // The vacant groups, and with `with_tiny` the tiny ones, each with its base file. The first call lists the table's
  // files, and later ones read only new commits where they can.
  std::map<GroupId, SliceFile> In(const Timeline& timeline, bool with_tiny);

 private:
  std::optional<GroupWatch> watch_;
  std::map<GroupId, SliceFile> groups_;
  bool has_had_vacancy_ = false;
};

// Whether a base file is the empty one that lakefeed leaves in a vacant group.
bool IsVacant(const SliceFile& base);

// Streams the rows of a base file as they are to be written to a new base file called `name`. Thread-safe.
using RowCarrier = std::function<BatchStream(const SliceFile& base, const std::string& name)>;
// Returns a carrier that converts rows to `schema`, which must outlive it. Null unless `schema` has room for all that
// the table's files hold.
RowCarrier CarrierInto(const Schema& schema, Timeline& timeline, std::shared_ptr<FileAccess> access);

}  // namespace lakefeed::hudi
