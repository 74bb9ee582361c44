// A relocation that dies at each of its writes. Other engines judge its results in tests/e2e/relocate/test_relocate.py.

#include "relocate/relocate.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <mutex>
#include <set>

#include "base/json.h"
#include "base/log.h"
#include "pipeline/supervisor.h"
#include "relocate/copy_task.h"
#include "relocate/verify.h"
#include "support.h"
#include "table/placement.h"
#include "table/snapshot.h"
#include "targets.h"

namespace lakefeed::test {
namespace {

class Move {
 public:
  explicit Move(const TargetKind& kind) {
    SetLogLevel(LogLevel::kError);
    config_.sources[0].path = folder_ / "in";
    config_.sources[0].settle_ms = 0;
    config_.target.path = folder_ / "out";
    config_.limits.files_max = 1;
    kind.configure(config_.target, false);
    Complete(config_);
    request_ = {.from = config_.target, .to = (folder_ / "to/new").ToString(), .transfers = 1};
  }

  bool is_in_place() const { return config_.target.has_catalog(); }

  void Load(int files, bool at_destination = false) {
    for (int i = 0; i < files; ++i, ++rows_)
      folder_.Write(fmt::format("in/{}.json", rows_), fmt::format("{{\"id\":{}}}\n", rows_));
    PipelineConfig config = config_;
    if (at_destination) config.target.path = folder_ / "to/new";
    RunPipeline(config, {.once = true}, {{.threads = 1}});
  }

  // Gives the number of writes that it tried. From the one numbered `fatal` on, none is done.
  int Run(int fatal) {
    Wiretap tap;
    std::atomic<int> writes = 0;
    tap.intercept = [&](Operation& operation, const std::function<void()>& call) {
      const bool reads =
          std::set<std::string>{"List", "Stat", "Get", "Open", "ReadAt", "ListUploads", "Ask"}.contains(operation.name);
      EXPECT_TRUE(reads || !operation.path.starts_with((folder_ / "out").ToString()))
          << operation.name << " " << operation.path;
      if (!reads && writes++ == fatal) tap.is_dead = true;
      if (tap.is_dead) throw Error(ErrorKind::kUnavailable, "the store is down");
      call();
    };
    Runtime runtime{{.clock = &clock_}};
    tap.Attach(runtime);
    relocate::CopyMeter meter;
    try {
      relocate::Relocate(request_, meter, runtime);
    } catch (const Error& error) {
      EXPECT_TRUE(tap.is_dead) << error.what();
    }
    return writes;
  }

  // -1 if no table can be opened there. One that can has all its files.
  int64_t RowsAtDestination() const {
    TableAddress address = config_.target;
    address.path = folder_ / "to/new";
    const Runtime runtime;
    std::unique_ptr<Table> table;
    if (FailureOf([&] { table = OpenTable(address, runtime); }) || table->version() < 0 ||
        table->location() != address.path)
      return -1;
    EXPECT_TRUE(relocate::Verify(address, true, runtime).findings.empty());
    int64_t rows = 0;
    for (const DataFile& file : table->reader().Read("")->plan_files({})) {
      const auto [reader, bytes] = table->access().Open(file.path);
      rows += ParquetReader(reader, bytes).RowsIn(0);
    }
    return rows;
  }

  void DeleteSource() const {
    for (const char* name : {"out", "_lakefeed-out"}) std::filesystem::remove_all((folder_ / name).ToString());
  }

 private:
  TempFolder folder_;
  SkippingClock clock_;
  PipelineConfig config_;
  relocate::Request request_;
  int rows_ = 0;
};

class Relocation : public testing::TestWithParam<TargetKind> {};

TEST_P(Relocation, DestinationIsWholeOrAbsentWhereverItDies) {
  for (const bool catches_up : {false, true}) {
    for (int fatal = 0, writes = 1; fatal < writes; ++fatal) {
      SCOPED_TRACE(fmt::format("write {}, catching up: {}", fatal, catches_up));
      Move move(GetParam());
      if (catches_up && move.is_in_place()) break;
      move.Load(1);
      if (catches_up) move.Run(-1);
      move.Load(2);
      writes = move.Run(fatal) + 1;
      if (writes <= fatal + 1) break;
      const int64_t rows = move.RowsAtDestination();
      EXPECT_TRUE(catches_up ? rows >= 1 : rows == -1 || rows == 3) << rows;
      move.Load(1, rows > 0 && move.is_in_place());
      move.Run(-1);
      move.DeleteSource();
      move.Load(1, true);
      ASSERT_EQ(move.RowsAtDestination(), 5);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Kinds, Relocation, testing::ValuesIn(TableKinds()),
                         [](const auto& kind) { return kind.param.name; });

TEST(Placement, KeepsPathsBelowTheRootAndGivesOthersPlacesOfTheirOwn) {
  const Placement placement({Location::Parse("s3://a/t/")}, {});
  const auto key_of = [&](const char* path) { return placement.KeyOf(Location::Parse(path)); };
  EXPECT_EQ(key_of("s3a://a/t/data/t/t/x"), "data/t/t/x");
  std::set<std::string> keys;
  for (const char* path : {"s3://a/t2/k=1/x", "s3://a/k=1/x", "s3://b/t/k=1/x", "gs://a/t/k=1/x", "/t/k=1/x",
                           "s3://a/t//k=1/x", "s3://a/t/../k=1/x"}) {
    EXPECT_TRUE(key_of(path).starts_with("external/") && key_of(path).ends_with("/k=1/x")) << key_of(path);
    EXPECT_TRUE(keys.insert(key_of(path)).second) << path;
  }
}

TEST(CopyTask, SurvivesJson) {
  const relocate::CopyTask task{Location::Parse("/a b/\xFF%41"),
                                {"", 5, 6, "\"tag\"", UINT64_MAX, Md5::Of("x")},
                                Location::Parse("s3://b/k"),
                                true,
                                7};
  const auto read = relocate::CopyTask::FromJson(Json::parse(DumpJson(task.ToJson())));
  EXPECT_EQ(std::tie(read.from, read.to, read.may_be_there, read.vouched_ms, read.object.md5, read.object.modified_ms),
            std::tie(task.from, task.to, task.may_be_there, task.vouched_ms, task.object.md5, task.object.modified_ms));
  EXPECT_TRUE(read.object.IsSameAs(task.object));
  Json result = relocate::CopyResult{5, false, true, true}.ToJson();
  EXPECT_EQ(relocate::CopyResult::FromJson(result).ToJson(), result);
  result["version"] = 2;
  EXPECT_EQ(FailureOf([&] { relocate::CopyResult::FromJson(result); }), ErrorKind::kConfig);
}

}  // namespace
}  // namespace lakefeed::test
