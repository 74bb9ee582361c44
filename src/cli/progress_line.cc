#include "cli/progress_line.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <deque>

#include "base/log.h"

namespace lakefeed::cli {
namespace {

constexpr auto kRedrawEvery = std::chrono::milliseconds(200);
constexpr size_t kSamplesInSpeed = 15;

std::string Describe(const Meter& meter, int64_t bytes_per_second) {
  const int64_t backlog = std::max<int64_t>(meter.backlog_bytes, 0);
  std::string line = CountOf(meter.rows, "row");
  if (bytes_per_second == 0 && backlog == 0) return line + " | waiting for new files";
  line += fmt::format(" | {}/s | backlog {}", FormatBytes(bytes_per_second), FormatBytes(backlog));
  if (bytes_per_second > 0 && backlog > 0)
    line += fmt::format(" | {} left", FormatDuration(backlog * 1000 / bytes_per_second));
  return line;
}

// A line that wraps cannot be redrawn.
size_t TerminalWidth() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

}  // namespace

ProgressLine::ProgressLine(const Meter& meter)
    : thread_([&meter](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any never;
        std::deque<std::pair<int64_t, int64_t>> samples;  // time and bytes
        do {
          const auto [now_ms, bytes] = samples.emplace_back(SteadyMs(), meter.bytes);
          if (samples.size() > kSamplesInSpeed) samples.pop_front();
          const int64_t speed =
              (bytes - samples.front().second) * 1000 / std::max<int64_t>(now_ms - samples.front().first, 1);
          SetLiveLine(Describe(meter, speed).substr(0, TerminalWidth()));
        } while (!never.wait_for(lock, stop, kRedrawEvery, [&] { return stop.stop_requested(); }));
        SetLiveLine("");
      }) {}

}  // namespace lakefeed::cli
