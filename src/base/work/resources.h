#pragma once

#include <cstdint>
#include <optional>
#include <string>

// What the system lets this process use, and what it uses.
namespace lakefeed {

// The tightest limits among the process's control groups (cgroups, version 1 or 2) and their ancestors. A member is
// empty if no group sets that limit.
struct GroupLimits {
  std::optional<int64_t> memory_bytes;
  std::optional<int> cores;

  // Reads the limits from /proc and the cgroup mounts. Tests give a `root` folder that holds imitations of those.
  static GroupLimits Read(const std::string& root = "");
};

// Raises the soft limit on open files to the hard one.
void RaiseOpenFileLimit();
int64_t OpenFileLimit();

// The bytes of this process that are in physical memory, or 0 if the system does not tell.
int64_t ResidentBytes();
// The number of file descriptors that this process has open, or 0 if the system does not tell.
int64_t CountOpenFiles();

}  // namespace lakefeed
