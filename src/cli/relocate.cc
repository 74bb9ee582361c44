#include "relocate/relocate.h"

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/progress_line.h"
#include "cli/signals.h"

namespace lakefeed::cli {
namespace {

int64_t ParseBandwidth(std::string_view text) {
  const int64_t bytes = ParseByteSize(text.substr(0, text.size() - (text.ends_with("/s") ? 2 : 0))).value_or(0);
  if (bytes <= 0)
    throw Error(ErrorKind::kConfig, "--bandwidth takes bytes a second, such as 50MB, and not '{}'", Excerpt(text));
  return bytes;
}

relocate::Request RequestOf(const RelocateArguments& arguments) {
  relocate::Request request{.to = arguments.to,
                            .is_current_only = arguments.current_only,
                            .is_data_only = arguments.data_only,
                            .skips_missing_history = arguments.skip_missing_history,
                            .is_dry_run = arguments.dry_run,
                            .may_drop_entry = arguments.yes,
                            .transfers = arguments.transfers,
                            .bytes_per_second = arguments.bandwidth ? ParseBandwidth(*arguments.bandwidth) : 0};
  const AccessArguments& access = arguments.access;
  access.Resolve(arguments.from, request.from);
  access.ApplyStorage(request.to_storage);
  AccessArguments{.storage = arguments.from_storage}.ApplyStorage(request.from.storage);
  AccessArguments{.storage = arguments.to_storage}.ApplyStorage(request.to_storage);
  request.from.Check();
  if (arguments.as.empty()) {
    if (access.catalog.empty() || request.from.has_catalog()) return request;
    throw Error(ErrorKind::kConfig,
                "with --catalog, name the table like namespace.name; or give its path and --as namespace.name");
  }
  if (access.catalog.empty() || arguments.as.contains('/') || arguments.as == request.from.table)
    throw Error(ErrorKind::kConfig, "--as takes a free name like namespace.name, and needs --catalog");
  access.Resolve(arguments.as, request.register_as);
  request.register_as.map_paths.clear();
  request.register_as.Check();
  return request;
}

std::string Describe(const relocate::CopyMeter& meter, int64_t bytes_per_second) {
  if (meter.files_done == meter.files) return meter.files == 0 ? "planning" : "writing metadata";
  std::string line =
      fmt::format("{} of {} | {} of {} | {}/s", FormatCount(meter.files_done), CountOf(meter.files, "file"),
                  FormatBytes(meter.bytes_done), FormatBytes(meter.bytes), FormatBytes(bytes_per_second));
  if (bytes_per_second > 0)
    line += fmt::format(" | {} left", FormatDuration((meter.bytes - meter.bytes_done) / bytes_per_second * 1000));
  return line;
}

Json ToJson(const relocate::Report& report, bool is_dry_run, int64_t duration_ms) {
  return {{"event", "summary"},
          {"from", report.from},
          {"to", report.to},
          {"dry_run", is_dry_run},
          {"version", report.version},
          {"files", report.files},
          {"bytes", report.bytes},
          {"copied_files", report.files_copied},
          {"copied_bytes", report.bytes_copied},
          {"skipped_files", report.files_skipped},
          {"server_copied_files", report.files_by_server},
          {"checksummed_files", report.files_checksummed},
          {"missing_history_files", report.files_missing},
          {"rounds", report.rounds},
          {"source_moved_on", report.has_moved_on},
          {"duration_ms", duration_ms}};
}

std::string Summary(const relocate::Report& report, const RelocateArguments& arguments, int64_t duration_ms) {
  if (report.was_there) return fmt::format("{} is at {} already.", arguments.from, report.to);
  const std::string all = fmt::format("version {}, {} ({}), to {}", report.version, CountOf(report.files, "file"),
                                      FormatBytes(report.bytes), report.to);
  if (arguments.dry_run) return fmt::format("Would move {}.", all);
  std::string text = fmt::format("Moved {} in {}: copied {} ({})", all, FormatDuration(duration_ms),
                                 CountOf(report.files_copied, "file"), FormatBytes(report.bytes_copied));
  if (report.files_skipped > 0) text += fmt::format(", found {} there", FormatCount(report.files_skipped));
  if (!arguments.as.empty()) return text + fmt::format(", and registered it as {}.", arguments.as);
  return text + (report.is_in_place && !arguments.data_only ? ", and switched the catalog." : ".");
}

void Advise(const relocate::Report& report, const relocate::Request& request) {
  if (request.is_data_only) {
    Info("only the live files move: the table's metadata and history stay in {}, so keep that place", report.from);
  } else if (report.is_in_place && request.from.catalog.is_rest()) {
    Info(
        "a REST catalog cannot switch a table atomically: for a moment it has none of that name, and another engine's "
        "write that began before may still add files in the old place. Run `lakefeed verify` before you delete that");
  }
  if (report.has_moved_on)
    Warn("the source has newer commits already; stop its writers, and run this again to catch up");
}

}  // namespace

int Relocate(const RelocateArguments& arguments, Runtime& runtime) {
  relocate::Request request = RequestOf(arguments);
  const StepArguments& steps = arguments.steps;
  if (steps.files.empty() == (arguments.step == "work" || arguments.step == "commit"))
    throw Error(ErrorKind::kConfig, "relocate takes FROM and TO, and only with --step work or commit, files of lines");
  if (arguments.step == "plan")
    return RunStep(runtime, [&] { PrintPlan(relocate::PlanCopies(request, steps.Sizing(), runtime)); });
  if (arguments.step == "work") {
    return RunStep(runtime, [&] {
      steps.WorkOnTasks([&](const Task& task) { return relocate::RunCopies(request, task, runtime); });
    });
  }
  request.on_planned = [&](const Location& from, const Location& to, int64_t bytes) {
    if (arguments.json)
      return PrintJson({{"event", "file"}, {"path", from.ToString()}, {"to", to.ToString()}, {"bytes", bytes}});
    Print(fmt::format("{} -> {} ({})", from.ToString(), to.ToString(), FormatBytes(bytes)));
  };
  HandleSignals(*runtime.stop_flag);
  const int64_t started_ms = SteadyMs();
  relocate::CopyMeter meter;
  relocate::Report report;
  try {
    std::optional<ProgressLine> line;
    if (!arguments.dry_run) line.emplace(meter.bytes_done, std::bind_front(Describe, std::cref(meter)));
    report = arguments.step == "commit" ? relocate::CommitCopies(request, Harvest::Read(steps.files), meter, runtime)
                                        : relocate::Relocate(request, meter, runtime);
  } catch (const Stopped&) {
    throw Error(ErrorKind::kUnavailable, "stopped before the move was complete; run it again to go on");
  }
  const int64_t duration_ms = SteadyMs() - started_ms;
  arguments.json ? PrintJson(ToJson(report, arguments.dry_run, duration_ms))
                 : Print(Summary(report, arguments, duration_ms));
  Advise(report, request);
  return 0;
}

}  // namespace lakefeed::cli
