#include "relocate/plan.h"

#include <ranges>

#include "base/log.h"
#include "base/text.h"

namespace lakefeed::relocate {
namespace {

constexpr size_t kFilesNamedMax = 5;

}  // namespace

Plan::Plan(Inventory& inventory) : inventory_(inventory), files_(inventory.Look()) {
  CheckSizes();
  for (const Inventory::Entry* entry : files_) {
    const Inventory::File& file = entry->second;
    if (file.need != Need::kOptional && (!file.object || !file.fault.empty()))
      (file.need == Need::kLive ? lost_live_ : lost_history_).push_back(entry);
  }
}

// Some writers record wrong sizes, and readers do not mind. A file that was cut short has no footer.
void Plan::CheckSizes() {
  std::vector<std::pair<Inventory::Entry*, int64_t>> odd;
  for (Inventory::Entry* entry : files_) {
    const Inventory::File& file = entry->second;
    if (file.object && file.carriage == Carriage::kCopied && file.recorded_bytes >= 0 &&
        file.recorded_bytes != file.object->size)
      odd.emplace_back(entry, file.object->size);
  }
  ParallelFor(odd.size(), kRequestConcurrency, [&](size_t i) {
    Inventory::File& file = odd[i].first->second;
    if (!file.is_parquet || DamageIn([&] { inventory_.CountRows(*odd[i].first, false); }))
      file.fault = "it " + DescribeMismatch(odd[i].second, file.recorded_bytes, "byte");
  });
  std::erase_if(odd, [](const auto& file) { return !file.first->second.fault.empty(); });
  if (odd.empty()) return;
  Warn("the table records a wrong size for {} that can be read all the same, such as {}",
       CountOf(std::ssize(odd), "file"), inventory_.PlaceOf(*odd.front().first).ToString());
}

std::string Plan::Describe(const std::vector<const Inventory::Entry*>& lost) const {
  std::vector<std::string> names;
  for (const Inventory::Entry* entry : lost | std::views::take(kFilesNamedMax)) {
    const std::string place = inventory_.PlaceOf(*entry).ToString();
    names.push_back(entry->second.object ? fmt::format("{} ({})", place, entry->second.fault) : place);
  }
  if (lost.size() > names.size())
    names.push_back(fmt::format("and {} more, which `lakefeed verify` lists", lost.size() - names.size()));
  return Join(names, ", ");
}

void Plan::RequireWhole(bool skips_history) const {
  if (!lost_live_.empty()) {
    throw Error(
        ErrorKind::kData,
        "the table's present version needs {} missing or damaged: {}. Restore what is lost; or if it is elsewhere, "
        "pass --map-path OLD=NEW",
        CountOf(std::ssize(lost_live_), "file") + (lost_live_.size() == 1 ? " that is" : " that are"),
        Describe(lost_live_));
  }
  if (lost_history_.empty()) return;
  const std::string cause =
      fmt::format("old versions of the table need {} missing or damaged: {}",
                  CountOf(missing_history(), "file") + (missing_history() == 1 ? " that is" : " that are"),
                  Describe(lost_history_));
  if (skips_history) return Warn("{}; those versions cannot be read at the new place either", cause);
  throw Error(ErrorKind::kData, "{}. Pass --skip-missing-history to move the rest, or --current-only", cause);
}

}  // namespace lakefeed::relocate
