#include "relocate/verify.h"

#include <algorithm>

#include "base/json.h"
#include "cli/command.h"

namespace lakefeed::cli {
namespace {

using Kind = relocate::Finding::Kind;

constexpr std::array kKindNames = {"missing", "wrong_size", "wrong_rows", "unreadable", "vacuumed", "outside"};

}  // namespace

int Verify(const VerifyArguments& arguments, Runtime& runtime) {
  TableAddress address{.way_out = "restore it"};
  arguments.access.Resolve(arguments.table, address);
  address.Check();
  const relocate::Verdict verdict = relocate::Verify(address, arguments.deep, runtime);
  for (const relocate::Finding& finding : verdict.findings) {
    if (!arguments.json) {
      Print(fmt::format("{} {}{}", finding.path, finding.detail, finding.is_live ? "" : " (history)"));
      continue;
    }
    PrintJson({{"event", "file"},
               {"finding", kKindNames.at(static_cast<size_t>(finding.kind))},
               {"path", finding.path},
               {"live", finding.is_live},
               {"detail", finding.detail}});
  }
  const int64_t damaged = std::ranges::count_if(verdict.findings, &relocate::Finding::is_damage);
  const int64_t outside = std::ranges::count(verdict.findings, Kind::kOutside, &relocate::Finding::kind);
  const int64_t vacuumed = std::ranges::count(verdict.findings, Kind::kVacuumed, &relocate::Finding::kind);
  if (arguments.json) {
    PrintJson({{"event", "summary"},
               {"files", verdict.files},
               {"bytes", verdict.bytes},
               {"deep", arguments.deep},
               {"damaged_files", damaged},
               {"vacuumed_files", vacuumed},
               {"outside_files", outside}});
  } else {
    Print(fmt::format("Checked {} ({}): {} missing or damaged, {} outside the root{}.", CountOf(verdict.files, "file"),
                      FormatBytes(verdict.bytes), FormatCount(damaged), FormatCount(outside),
                      vacuumed > 0 ? fmt::format(", {} vacuumed", FormatCount(vacuumed)) : ""));
  }
  if (damaged == 0) return 0;
  throw Error(ErrorKind::kData, "{} has {}; restore from a backup, or end the versions that need what is lost",
              address.Describe(), CountOf(damaged, "missing or damaged file"));
}

}  // namespace lakefeed::cli
