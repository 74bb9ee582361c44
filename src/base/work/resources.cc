#include "base/work/resources.h"

#include <dirent.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <memory>
#include <vector>

#include "base/text.h"
#include "base/units.h"

namespace lakefeed {
namespace {

// Version 1 spells "no limit" as a number near 2^63.
constexpr int64_t kNoLimitFrom = int64_t{1} << 60;

std::vector<std::string> LinesOf(const std::string& path) {
  std::ifstream file(path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

// The number at position `word` in a file's first line. Returns nothing for "max", for -1, and for a missing file.
std::optional<int64_t> NumberIn(const std::string& path, size_t word = 0) {
  const std::vector<std::string> lines = LinesOf(path);
  if (lines.empty()) return std::nullopt;
  const std::vector<std::string_view> words = SplitText(lines[0], ' ');
  const int64_t limit = word < words.size() ? ParseInteger(words[word]).value_or(0) : 0;
  return limit > 0 && limit < kNoLimitFrom ? std::optional(limit) : std::nullopt;
}

void Tighten(GroupLimits& limits, const std::string& folder) {
  for (const char* name : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
    if (const auto bytes = NumberIn(folder + name))
      limits.memory_bytes = std::min(*bytes, limits.memory_bytes.value_or(*bytes));
  }
  const auto share = [&](std::optional<int64_t> quota, std::optional<int64_t> period) {
    if (!quota || !period) return;
    const auto cores = static_cast<int>(std::min<int64_t>((*quota + *period - 1) / *period, INT32_MAX));
    limits.cores = std::min(cores, limits.cores.value_or(cores));
  };
  share(NumberIn(folder + "/cpu.max"), NumberIn(folder + "/cpu.max", 1));
  share(NumberIn(folder + "/cpu.cfs_quota_us"), NumberIn(folder + "/cpu.cfs_period_us"));
}

}  // namespace

GroupLimits GroupLimits::Read(const std::string& root) {
  GroupLimits limits;
  const std::vector<std::string> mounts = LinesOf(root + "/proc/self/mountinfo");
  // Each line is "number:controllers:group". Version 2 names no controller.
  for (const std::string& membership : LinesOf(root + "/proc/self/cgroup")) {
    const std::vector<std::string_view> parts = SplitText(membership, ':');
    if (parts.size() < 3) continue;
    const std::string_view group = std::string_view(membership).substr(parts[0].size() + parts[1].size() + 2);
    const std::vector<std::string_view> controllers = SplitText(parts[1], ',');
    const char* const controller = std::ranges::contains(controllers, "memory") ? "memory" : "cpu";
    if (!parts[1].empty() && !std::ranges::contains(controllers, controller)) continue;
    for (const std::string& mount : mounts) {
      // The fourth word is the group that is mounted, the fifth is where, and the last has the controllers.
      const std::vector<std::string_view> words = SplitText(mount, ' ');
      if (words.size() < 10 || !mount.contains(parts[1].empty() ? " - cgroup2 " : " - cgroup ")) continue;
      if (!parts[1].empty() && !std::ranges::contains(SplitText(words.back(), ','), controller)) continue;
      std::string_view below = group.starts_with(words[3]) ? group.substr(words[3] == "/" ? 0 : words[3].size()) : "";
      for (;; below = below.substr(0, below.rfind('/'))) {
        Tighten(limits, root + std::string(words[4]) + std::string(below));
        if (!below.contains('/')) break;
      }
    }
  }
  return limits;
}

void RaiseOpenFileLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

int64_t OpenFileLimit() { return sysconf(_SC_OPEN_MAX); }

int64_t ResidentBytes() { return NumberIn("/proc/self/statm", 1).value_or(0) * getpagesize(); }

int64_t CountOpenFiles() {
  int64_t count = 0;
  const std::unique_ptr<DIR, int (*)(DIR*)> files(opendir("/proc/self/fd"), closedir);
  for (const dirent* entry = nullptr; files && (entry = readdir(files.get())) != nullptr;)
    count += IsDigit(entry->d_name[0]) ? 1 : 0;
  return count;
}

}  // namespace lakefeed
