#include "table/hudi/write/small_groups.h"

#include "format/conform.h"
#include "table/hudi/read/hudi_reader.h"
#include "table/hudi/write/meta_columns.h"
#include "table/read/sift.h"

namespace lakefeed::hudi {
namespace {

// The limit is low because every commit that adds to such a file writes it anew, and each version stays until it
// expires.
constexpr int64_t kTinyGroupBytes = 64 * kKiB;

}  // namespace

bool IsVacant(const SliceFile& base) { return FileName::Parse(BaseName(base.key)).value_or(FileName()).is_vacant(); }

std::map<GroupId, SliceFile> SmallGroups::In(const Timeline& timeline, bool with_tiny) {
  const auto collect = [&](const GroupId& group, const std::optional<SliceFile>& base) {
    has_had_vacancy_ |= base && IsVacant(*base);
    base && (IsVacant(*base) || base->bytes <= kTinyGroupBytes) ? void(groups_[group] = *base)
                                                                : void(groups_.erase(group));
  };
  // A failure leaves no watch, so that the next call begins anew.
  std::optional<GroupWatch> watch = std::exchange(watch_, std::nullopt);
  if (const auto touches = watch ? watch->Advance(timeline) : std::nullopt) {
    for (const auto& [group, base] : *touches) collect(group, base);
  } else {
    watch.emplace(timeline);
    groups_.clear();
    Timeline listed = timeline;
    for (const FileSlice& slice : timeline.end().empty() ? std::vector<FileSlice>() : ListSlices(listed, ""))
      collect(slice.group, slice.logs.empty() ? slice.base : std::nullopt);
  }
  watch_ = std::move(watch);
  std::map<GroupId, SliceFile> open;
  for (const auto& [group, base] : groups_) {
    if (has_had_vacancy_ && (with_tiny || IsVacant(base))) open.emplace_hint(open.end(), group, base);
  }
  return open;
}

RowCarrier CarrierInto(const Schema& schema, Timeline& timeline, std::shared_ptr<FileAccess> access) {
  const auto reader = std::make_shared<SliceReader>(timeline, timeline.end(), std::move(access));
  const Schema& stored = reader->shape().schema;
  if (!reader->shape().unreadable.empty() || !Conform(Repeat(stored, {}, 0), stored, schema, {}, false).rows)
    return nullptr;
  return [reader, timeline, &schema](const SliceFile& base, const std::string& name) -> BatchStream {
    const TableSnapshot& shape = reader->shape();
    const DataFile file = reader->Plan(timeline, base.time, {{{PartitionOf(base.key), ""}, base}})({}).front();
    return [&shape, &schema, name, path = file.path, stream = ReadDataFile(shape, file, shape.schema)]() -> RowBatch {
      const RowBatch rows = stream();
      if (!rows) return nullptr;
      const Conformed conformed = Conform(rows, shape.schema, schema, {}, false);
      if (!conformed.rows)
        throw Error(ErrorKind::kData, "cannot add rows to {}: its column {}; mend it with Hudi", path, conformed.cause);
      return WithFileName(conformed.rows, name);
    };
  };
}

}  // namespace lakefeed::hudi
