#include <gtest/gtest.h>

#include "source/files/file_ledger.h"
#include "support.h"

namespace lakefeed::test {
namespace {

std::map<std::string, int64_t> OffsetsIn(const FileLedger& ledger) {
  std::map<std::string, int64_t> offsets;
  ledger.Visit(
      [&](std::string_view key, const FileEntry& entry) { EXPECT_TRUE(offsets.emplace(key, entry.offset).second); });
  return offsets;
}

TEST(FileLedger, MatchesAPlainMapThroughCommitsAndRestarts) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    std::map<std::string, int64_t> model;
    std::map<std::string, std::string> store;
    auto ledger = std::make_unique<FileLedger>();
    for (int batch = 1; batch <= 150; ++batch) {
      std::map<std::string, FileEntry> touched;
      for (int count = dice.Below(dice.OneIn(10) ? 400 : 20); count > 0; --count)
        touched[fmt::format("\xFF/{}", dice.Below(4000))] = {.offset = batch};
      const FileUpdates updates(touched.begin(), touched.end());
      const FileLedger::Staged staged = ledger->Stage(updates, std::to_string(batch));
      if (staged.new_segment) store[std::to_string(batch)] = *staged.new_segment;
      if (dice.OneIn(8)) continue;  // the commit is lost
      for (const auto& [key, entry] : updates) {
        ledger->Put(key, entry);
        model[key] = batch;
      }
      ledger->Adopt(staged);
      ASSERT_LE(staged.segments.size(), 8);
      if (dice.OneIn(5)) {
        ledger = std::make_unique<FileLedger>();
        for (const FileLedger::Segment& segment : staged.segments)
          ledger->LoadSegment(segment.name, store.at(segment.name));
        ledger->LoadTail(staged.tail);
        ASSERT_EQ(OffsetsIn(*ledger), model);
      }
    }
    for (const auto& [key, offset] : model) ASSERT_EQ(ledger->Find(key)->offset, offset);
    EXPECT_EQ(ledger->Find("absent"), nullptr);
    EXPECT_EQ(ledger->CountFiles({}).at("files_half_read"), std::ssize(model));
  }
}

}  // namespace
}  // namespace lakefeed::test
