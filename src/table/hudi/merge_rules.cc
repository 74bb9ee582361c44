#include "table/hudi/merge_rules.h"

#include "base/text.h"
#include "table/hudi/meta_names.h"

namespace lakefeed::hudi {
namespace {

constexpr std::string_view kByEventTime = "EVENT_TIME_ORDERING";
constexpr std::string_view kByCommitTime = "COMMIT_TIME_ORDERING";
constexpr std::string_view kPayloadStrategy = "00000000-0000-0000-0000-000000000000";

[[noreturn]] void Refuse(std::string_view what, std::string_view name) {
  throw Error(ErrorKind::kConfig,
              "the table merges its log files by the {} {}, which lakefeed cannot reproduce; compact the table with "
              "Hudi, and read it then",
              what, Excerpt(name));
}

std::string_view ModeOfPayload(const std::string& payload) {
  const std::string package = "org.apache.hudi.common.model.";
  if (payload == package + "OverwriteWithLatestAvroPayload") return kByCommitTime;
  if (payload == package + "DefaultHoodieRecordPayload" || payload == package + "EventTimeAvroPayload")
    return kByEventTime;
  Refuse("payload class", payload);
}

}  // namespace

MergeRules MergeRules::Of(const TableConfig& config) {
  const std::string strategy =
      config.Text("hoodie.record.merge.strategy.id", config.Text("hoodie.compaction.record.merger.strategy"));
  if (!strategy.empty() && strategy != kEventTimeStrategy && strategy != kCommitTimeStrategy &&
      strategy != kPayloadStrategy)
    Refuse("custom merge strategy", strategy);
  if (const std::string partial = config.Text("hoodie.table.partial.update.mode", "NONE"); partial != "NONE")
    Refuse("hoodie.table.partial.update.mode", partial);
  const std::string payload = config.Text("hoodie.compaction.payload.class");
  const std::string stated = config.Text("hoodie.record.merge.mode");
  std::string_view mode = stated;
  if (stated != kByEventTime && stated != kByCommitTime) {
    if (!stated.empty() && payload.empty()) Refuse("hoodie.record.merge.mode", stated);
    mode = !payload.empty()
               ? ModeOfPayload(payload)
               : (config.has_first_layout() || strategy == kCommitTimeStrategy ? kByCommitTime : kByEventTime);
  }
  // Version 6 combines its logs by the ordering field under every payload class.
  const bool orders = mode == kByEventTime || (config.has_first_layout() && stated.empty());
  return {.ordering = orders ? config.ordering_fields() : std::vector<std::string>(),
          .orders_against_base = mode == kByEventTime,
          .delete_field = config.Text("hoodie.record.merge.property.hoodie.payload.delete.field",
                                      config.Text("hoodie.payload.delete.field")),
          .delete_marker = config.Text("hoodie.record.merge.property.hoodie.payload.delete.marker",
                                       config.Text("hoodie.payload.delete.marker"))};
}

}  // namespace lakefeed::hudi
