#include "cli/progress_line.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "base/json_log.h"
#include "base/work/clock.h"

namespace lakefeed::cli {
namespace {

constexpr auto kRedrawEvery = std::chrono::milliseconds(200);
constexpr size_t kSamplesInSpeed = 15;
constexpr int kRedrawsInLogEntry = 50;

// A line that wraps cannot be redrawn.
size_t TerminalWidth() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

}  // namespace

ProgressLine::ProgressLine(const std::atomic<int64_t>& bytes, std::function<std::string(int64_t)> describe)
    : thread_([&bytes, describe = std::move(describe)](const std::stop_token& stop) {
        const bool is_terminal = isatty(STDERR_FILENO) != 0 && !IsJsonLog();
        int redraws = 0;
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any never;
        std::deque<std::pair<int64_t, int64_t>> samples;  // time and bytes
        do {
          const auto [now_ms, done] = samples.emplace_back(SteadyMs(), bytes);
          if (samples.size() > kSamplesInSpeed) samples.pop_front();
          const int64_t speed =
              (done - samples.front().second) * 1000 / std::max<int64_t>(now_ms - samples.front().first, 1);
          if (is_terminal) SetLiveLine(describe(speed).substr(0, TerminalWidth()));
          if (!is_terminal && ++redraws % kRedrawsInLogEntry == 0) Log(LogLevel::kInfo, describe(speed));
        } while (!never.wait_for(lock, stop, kRedrawEvery, [&] { return stop.stop_requested(); }));
        if (is_terminal) SetLiveLine("");
      }) {}

}  // namespace lakefeed::cli
