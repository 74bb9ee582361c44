#include "base/log.h"

#include <cstdio>
#include <mutex>
#include <unordered_set>

#include "base/checksum.h"

namespace lakefeed {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

struct Console {
  std::mutex mutex;
  LogLevel level = LogLevel::kInfo;
  std::string live_line;
  std::unordered_set<uint64_t> warned;
};

Console& TheConsole() {
  static Console console;
  return console;
}

void Print(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace

void Log(LogLevel level, std::string_view message) {
  static constexpr std::string_view kLabels[] = {"", "warning: ", "error: "};
  Console& console = TheConsole();
  const std::scoped_lock lock(console.mutex);
  if (level < console.level) return;
  Print(fmt::format("{}{}{}\n{}", console.live_line.empty() ? "" : kEraseLine, kLabels[std::to_underlying(level)],
                    message, console.live_line));
}

void SetLogLevel(LogLevel level) {
  const std::scoped_lock lock(TheConsole().mutex);
  TheConsole().level = level;
}

void WarnOnce(const std::string& message) {
  {
    const std::scoped_lock lock(TheConsole().mutex);
    if (!TheConsole().warned.insert(Hash64(message)).second) return;
  }
  Log(LogLevel::kWarning, message);
}

void SetLiveLine(std::string line) {
  Console& console = TheConsole();
  const std::scoped_lock lock(console.mutex);
  if (line == console.live_line) return;
  console.live_line = std::move(line);
  Print(std::string(kEraseLine) + console.live_line);
}

}  // namespace lakefeed
