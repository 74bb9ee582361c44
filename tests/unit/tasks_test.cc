#include <gtest/gtest.h>

#include <random>

#include "base/json.h"
#include "base/task_lines.h"
#include "format/exact_json.h"

namespace lakefeed {
namespace {

TEST(TaskSizing, GivesEveryPieceToOneTask) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::vector<int64_t> sizes(random() % 40);
    for (int64_t& bytes : sizes) bytes = static_cast<int64_t>(random() % (int64_t{1} << random() % 34));
    const TaskSizing sizing{static_cast<int64_t>(1 + random() % 9), int64_t{1} << random() % 34};
    size_t begin = 0;
    for (const size_t end : sizing.Cut(sizes)) ASSERT_LT(std::exchange(begin, end), end) << round;
    ASSERT_EQ(begin, sizes.size()) << round;
  }
}

TEST(TaskSizing, MakesWholeWavesOfEqualTasks) {
  const std::vector<int64_t> sizes(300, 16 * kMiB);
  EXPECT_EQ(TaskSizing{.workers = 3}.Cut(sizes), (std::vector<size_t>{50, 100, 150, 200, 250, 300}));
  EXPECT_EQ(TaskSizing{.workers = 1000}.Cut(std::vector<int64_t>(100, kKiB)).size(), 1);
}

TEST(ExactJson, KeepsAllOfAField) {
  Type type = ParseType("struct(a decimal(38, 2), b double, c blob, d map(varchar, date[]))");
  type.fields[0].fallback = -(Int128{1} << 100) - 1;
  type.fields[1].fallback = -std::numeric_limits<double>::infinity();
  type.fields[2].fallback = std::string("\xFF\0", 2);
  type.fields[3] = {"d", type.fields[3].type, false, "D d", 7, Fixity::kDeclared, DateOrder::kDayFirst, {}, true};
  EXPECT_EQ(TypeFromExactJson(Json::parse(DumpJson(ExactJson(type)))), type);
}

}  // namespace
}  // namespace lakefeed
