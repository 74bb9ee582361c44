#include "base/work/resources.h"

#include <gtest/gtest.h>

#include "support.h"

namespace lakefeed::test {
namespace {

TEST(GroupLimits, AreTheTightestOnTheWayUp) {
  const std::string v2 = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
  const std::string v1 =
      "40 36 0:36 /docker/c1 /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
      "41 36 0:37 /docker/c1 /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n";
  const struct {
    std::string mounts;
    std::string groups;
    std::vector<std::pair<std::string, std::string>> files;
    std::optional<int64_t> memory_bytes;
    std::optional<int> cores;
  } cases[] = {
      {"", "", {}, std::nullopt, std::nullopt},
      {v2, "0::/a\n", {{"a/memory.max", "max\n"}, {"a/cpu.max", "max 100000\n"}}, std::nullopt, std::nullopt},
      {v2, "0::/\n", {{"memory.max", "500\n"}, {"cpu.max", "150000 100000\n"}}, 500, 2},
      {v2, "0::/a/b:c\n", {{"a/memory.max", "300\n"}, {"a/b:c/memory.max", "700\n"}, {"z/memory.max", "1\n"}}, 300, {}},
      {v2, "0::/a\n", {{"a/memory.max", "900\n"}, {"a/memory.high", "800\n"}}, 800, std::nullopt},
      {v1,
       "4:memory:/docker/c1\n3:cpu,cpuacct:/docker/c1\n2:cpuset:/\n",
       {{"memory/memory.limit_in_bytes", "600\n"},
        {"cpu,cpuacct/cpu.cfs_quota_us", "5000\n"},
        {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}},
       600,
       1},
      {v1,
       "4:memory:/docker/c1\n3:cpu,cpuacct:/docker/c1\n",
       {{"memory/memory.limit_in_bytes", "9223372036854771712\n"},
        {"cpu,cpuacct/cpu.cfs_quota_us", "-1\n"},
        {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}},
       std::nullopt,
       std::nullopt},
  };
  for (const auto& [mounts, groups, files, memory_bytes, cores] : cases) {
    SCOPED_TRACE(groups);
    const TempFolder folder;
    folder.Write("root/proc/self/mountinfo", mounts);
    folder.Write("root/proc/self/cgroup", groups);
    for (const auto& [name, text] : files) folder.Write("root/sys/fs/cgroup/" + name, text);
    const GroupLimits limits = GroupLimits::Read((folder / "root").ToString());
    EXPECT_EQ(limits.memory_bytes, memory_bytes);
    EXPECT_EQ(limits.cores, cores);
  }
}

}  // namespace
}  // namespace lakefeed::test
