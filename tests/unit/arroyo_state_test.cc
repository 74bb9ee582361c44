#include <gtest/gtest.h>

#include <random>

#include "base/text.h"
#include "compat/arroyo/job.h"
#include "compat/arroyo/sink_file.h"
#include "compat/arroyo/wire.h"

namespace lakefeed::arroyo {
namespace {

std::string Hex(std::string text) {
  std::erase(text, ' ');
  const auto bytes = HexDecode(text);
  if (!bytes) throw std::invalid_argument(text);
  return *bytes;
}

// One open file a.json: the upload U, a finished part e of 5 MiB, and three unsent bytes.
const std::string kV1 =
    Hex("03 01 06 61 2e 6a 73 6f 6e 00 02 01 55 01 00 00 01 65 01 03 7b 7d 0a 00 fc 00 00 50 00 01");
const std::string kV2 = Hex("01 06 61 2e 6a 73 6f 6e fc 00 00 50 00 03 7b 7d 0a 00 01 01 55 01 01 65 03 01");

// Some(300 rows, a split at 4, and the field 1 with 9 bytes, 300 values, 2 nulls and the minimum "a").
const std::string kMetadataHex = "01 fb 2c 01 01 08 01 02 09 fb 2c 01 02 01 01 61 00";
const IcebergMetadata kMetadata{300, {4}, {{1, {9, 300, 2, "a", std::nullopt}}}};

SinkState Recover(const std::string& bytes, int version) { return DecodeSink({.recovery = {{bytes, version, "r"}}}); }

// The V1 file f, with a partition and 100 bytes pushed, at the file index 5 and the Delta version 10.
std::string V1With(const std::string& state) { return Hex("05 01 01 66 01 01 70" + state + "64 14"); }

std::string FailureOf(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kData);
    return error.what();
  }
  return "";
}

TEST(ArroyoState, BothLayoutsOfOneFileDecodeAlike) {
  const OpenFile expected{.path = "a.json", .total_size = 5 << 20, .data = "{}\n", .upload = Multipart{"U", {"e"}}};
  for (const auto& [state, layout] : {std::pair(Recover(kV1, 0), Layout::kV1), {Recover(kV2, 1), Layout::kV2}}) {
    EXPECT_EQ(state.layout, layout);
    EXPECT_EQ(state.open_files, std::vector{expected});
    EXPECT_EQ(state.file_index, 3);
    EXPECT_EQ(state.delta_version, -1);
  }
}

TEST(ArroyoState, EveryOpenFileOfV1Migrates) {
  const Multipart upload{"U", {"b", "a"}};
  const std::string parts = "01 55 02 00 02 01 62 00 01 01 61";  // numbered 2 and 1
  const struct {
    std::string state;
    OpenFile expected;
  } cases[] = {
      {"01 02 03 313233 03 343536 01 02 3738", {.data = "12345678"}},  {"01 00 00", {}},
      {"02" + parts + "01 02 3738", {.data = "78", .upload = upload}}, {"02" + parts + "00", {.upload = upload}},
      {"03" + parts, {.upload = upload, .has_uncounted_part = true}},
  };
  for (auto [state, expected] : cases) {
    SCOPED_TRACE(state);
    expected.path = "f";
    expected.total_size = 100;
    const SinkState early = Recover(V1With(state), 0);
    EXPECT_EQ(early.layout, Layout::kEarlyV1);
    EXPECT_EQ(early.open_files, std::vector{expected});
    EXPECT_EQ(Recover(V1With(state + "00"), 0).open_files, std::vector{expected});
    expected.metadata = kMetadata;
    const SinkState late = Recover(V1With(state + kMetadataHex), 0);
    EXPECT_EQ(late.layout, Layout::kV1);
    EXPECT_EQ(late.open_files, std::vector{expected});
    EXPECT_EQ(late.file_index, 5);
    EXPECT_EQ(late.delta_version, 10);
  }
}

TEST(ArroyoState, AnEmptyFileMigratesAndIsNotWritten) {
  const SinkState state = Recover(V1With("00"), 0);
  EXPECT_EQ(state.open_files, (std::vector{OpenFile{.path = "f", .total_size = 100}}));
  EXPECT_TRUE(ListFiles(state, Location::Parse("s3://b/out")).empty());
}

TEST(ArroyoState, ImpossibleStatesNameTheirFile) {
  const std::pair<std::string, std::string> cases[] = {
      {"02 01 55 01 01 07 01 78 00", "the part 7 of the file 'f' was still being sent"},
      {"03 01 55 01 01 07 01 78", "the part 7 of the file 'f' was still being sent"},
      {"04 01 55 01 01 65", "the file 'f' is open although its upload was completed"},
  };
  for (const auto& [state, message] : cases) {
    for (const char* metadata : {"", "00"})
      EXPECT_TRUE(FailureOf([&] { Recover(V1With(state + metadata), 0); }).contains(message)) << state << metadata;
  }
}

TEST(ArroyoState, FilesToFinishMigrateFromRowsAndFromCommitBytes) {
  const std::string file = "01 66 01 01 70 01 55 02 01 61 01 62 fb 00 08";
  FileToCommit expected{.path = "f", .total_size = 2048, .upload = Multipart{"U", {"a", "b"}}};
  for (const std::string& metadata : {std::string(), std::string("00")}) {
    const SinkState state = DecodeSink({.pre_commits = {{Hex(file + metadata)}}, .commits = {{""}}});
    EXPECT_EQ(state.files_to_commit, std::vector{expected});
    EXPECT_EQ(state.writes_table, false);
  }
  expected.metadata = kMetadata;
  const SinkState state = DecodeSink({.commits = {{Hex("01 01 66" + file + kMetadataHex)}}});
  EXPECT_EQ(state.files_to_commit, std::vector{expected});
  EXPECT_EQ(state.writes_table, true);
  EXPECT_EQ(DecodeSink({.pre_commits = {{Hex("01 66 00 01 55 00 00 00")}}}).files_to_commit,
            (std::vector{FileToCommit{.path = "f", .upload = Multipart{"U"}}}));
}

TEST(ArroyoState, V2CommitsUploadsAndSingleFiles) {
  const std::string bytes = Hex("02 01 66 00 01 55 01 01 61 09 00 01 67 01 07" + kMetadataHex);
  EXPECT_EQ(DecodeSink({.commits = {{bytes, 1}, {Hex("00"), 1}}}).files_to_commit,
            (std::vector<FileToCommit>{{"f", 9, std::nullopt, Multipart{"U", {"a"}}}, {"g", 7, kMetadata}}));
}

TEST(ArroyoState, TheLocalSinkDecodesWithAndWithoutMetadata) {
  for (const char* metadata : {"", "00"}) {
    const SinkState state = DecodeSink({.recovery = {{Hex(std::string("04 01 01 74 09 01 01 73 01 64") + metadata)}},
                                        .pre_commits = {{Hex("01 75 01 65")}}});
    EXPECT_EQ(state.local_files, (std::vector<LocalFile>{{"t", "d", 9, "s"}, {"u", "e"}}));
    EXPECT_EQ(state.file_index, 4);
  }
}

TEST(ArroyoState, SubtasksGiveTheGreatestIndexAndProgress) {
  const SinkState state = DecodeSink({.recovery = {{Hex("09 00 02")}, {Hex("03 00 0e")}}});
  EXPECT_EQ(std::pair(state.file_index, state.delta_version), std::pair(9L, 7L));
  EXPECT_EQ(DecodeSource({{Hex("01 61 01 09")}, {Hex("01 61 01 02")}, {Hex("01 62 00")}, {Hex("01 62 01 05")}}),
            (RecordsRead{{"a", 9}, {"b", kFinished}}));
}

TEST(ArroyoState, ALaterVersionIsRefused) {
  EXPECT_TRUE(FailureOf([] { Recover(kV2, 2); }).contains("version 2"));
}

TEST(ArroyoState, NoKeyLeadsOutOfTheSink) {
  for (const char* path : {"../x", "a/../../x", "a//b", ""}) {
    const SinkState state{.open_files = {{.path = path, .data = "x"}}};
    EXPECT_TRUE(FailureOf([&] { ListFiles(state, Location::Parse("/out")); }).contains("damaged")) << path;
  }
}

TEST(ArroyoWire, BincodeNumbersHaveFourWidths) {
  const std::string bytes = Hex("fa fb fb00 fc 00000100 fd 0000000001000000 03 fd ffffffffffffffff");
  Bincode in(bytes);
  for (const int64_t expected : {250L, 251L, 1L << 16, 1L << 32}) EXPECT_EQ(in.Size(), expected);
  EXPECT_EQ(in.Signed(), -2);
  EXPECT_EQ(in.Signed(), INT64_MIN);
  EXPECT_THROW(in.Size(), DamagedFile);
}

// The operator s at the epoch 7, with an unknown field, and a global table p: one file, and commit bytes of subtask 0.
const std::string kOperator =
    Hex("0a 07 12 01 73 18 07 30 01  79 0000000000000000  6a 11 0a 01 70 12 0c 08 01 12 08 0a 01 66 12 03 12 01 00"
        "72 0e 0a 01 70 12 09 08 01 12 03 12 01 64 18 01");

TEST(ArroyoWire, AnOperatorDecodesWithoutItsZeroFields) {
  const Operator decoded = DecodeOperator(kOperator, 7);
  EXPECT_EQ(decoded.id, "s");
  const StateTable& table = decoded.tables.at("p");
  EXPECT_EQ(table.description, "d");
  EXPECT_EQ(table.version, 1);
  EXPECT_EQ(table.files, std::vector<std::string>{"f"});
  EXPECT_EQ(table.commits, std::vector{Hex("00")});
  EXPECT_THROW(DecodeOperator(kOperator, 8), DamagedFile);
}

TEST(ArroyoWire, EveryCutOfV2IsRefused) {
  for (size_t size = 0; size < kV2.size(); ++size)
    EXPECT_TRUE(FailureOf([&] { Recover(kV2.substr(0, size), 1); }).contains("in r: it is cut short")) << size;
}

TEST(ArroyoWire, DamageGivesAValueOrAnErrorOfData) {
  const std::string samples[] = {kV1, kV2, kOperator, V1With("01 01 01 31 00" + kMetadataHex)};
  int refused = 0;
  for (int seed = 0; seed < 4'000; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::string bytes = samples[random() % std::size(samples)];
    for (auto left = random() % 4; left > 0; --left)
      bytes[random() % bytes.size()] = static_cast<char>(random() % 2 == 0 ? 250 + random() % 6 : random());
    if (random() % 3 == 0) bytes.resize(random() % bytes.size());
    const std::vector<StateValue> values = {{bytes, static_cast<int64_t>(random() % 2)}};
    for (const SinkValues& sink : {SinkValues{values}, SinkValues{{}, values}, SinkValues{{}, {}, values}})
      refused += FailureOf([&] { ListFiles(DecodeSink(sink), Location::Parse("/")); }).empty() ? 0 : 1;
    FailureOf([&] { DecodeOperator(bytes, 7); });
    FailureOf([&] { DecodeSource(values); });
  }
  EXPECT_GT(refused, 4'000);
}

}  // namespace
}  // namespace lakefeed::arroyo
