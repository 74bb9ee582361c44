#include <gtest/gtest.h>

#include "format/json/json_writer.h"
#include "format/parquet/parquet_reader.h"
#include "format/parquet/parquet_writer.h"
#include "format/text_parser.h"
#include "random_data.h"

namespace lakefeed::test {
namespace {

void AppendRows(std::vector<std::string>& lines, const RowBatch& rows, const Schema& schema) {
  for (int64_t row = 0; row < LengthOf(rows); ++row) AppendJson(lines.emplace_back(), rows, schema, row);
}

void ExpectStats(const ColumnStats& stats, const Array& column, const Type& type) {
  ColumnStats expected;
  for (int64_t row = 0; row < LengthOf(column); ++row) {
    const Scalar value = ScalarAt(column, type, row);
    ++(value.index() == 0 ? expected.nulls : expected.values);
    expected.Widen(value, value);
  }
  EXPECT_EQ(std::pair(stats.values, stats.nulls), std::pair(expected.values, expected.nulls));
  EXPECT_TRUE(stats.min == expected.min && stats.max == expected.max) << type.ToString();
}

// libparquet's decoders judge our encoders.
TEST(ParquetWriter, IsReadBackByLibparquet) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    const Schema schema = RandomSchema(dice);
    // Few distinct records give dictionaries and runs; many rows give several pages.
    std::vector<std::string> records(1 + dice.Below(dice.OneIn(2) ? 4 : 400));
    for (std::string& record : records) record = RandomRecord(dice, schema, 0) + "\n";
    std::string text;
    for (int rows = seed % 50 == 0 ? 40'000 : 1 + dice.Below(600); rows > 0;) {
      const std::string& record = records[dice.Below(records.size())];
      for (int run = dice.OneIn(10) ? dice.Below(50) : 0; run >= 0; --run, --rows) text += record;
    }
    const size_t size = text.size();
    text.append(Buffer::kSlack, '\n');

    std::string file;
    ParquetWriter writer(schema, {static_cast<PageCodec::Kind>(seed % 5)},
                         [&](std::string_view bytes) { file += bytes; });
    std::vector<std::string> expected;
    RowBuilder builder(schema, {}, [&](const RowBatch& rows) {
      AppendRows(expected, rows, schema);
      for (int64_t done = 0; done < LengthOf(rows);) {
        const int64_t count = 1 + dice.Below(LengthOf(rows) - done);
        dice.OneIn(2) ? writer.Append(rows, done, count) : writer.Append(Slice(rows, done, count), 0, count);
        done += count;
        if (dice.OneIn(4)) writer.Spill();
      }
      const ColumnStats stats = writer.Finish();
      for (size_t i = 0; i < schema.fields.size(); ++i) {
        const Type& type = schema.fields[i].type;
        if (!type.is_nested() && type.fixed_bytes() == 0) ExpectStats(stats.children[i], ChildOf(rows, i), type);
      }
    });
    const TextOptions options{.framing = Framing::kNewline};
    MakeJsonParser("", options)
        ->Parse({{text.data(), size}, size, true},
                {.rows = &builder, .refuse = [](auto raw, const auto&) { FAIL() << raw; }});
    builder.Flush();
    ASSERT_FALSE(expected.empty());
    ASSERT_EQ(writer.written_bytes(), std::ssize(file));

    ParquetReader reader(ReaderOfBytes(file), std::ssize(file), {.exact = true});
    std::vector<std::string> read;
    for (int group = 0; group < reader.row_groups(); ++group)
      reader.Read(group, kMiB, [&](const RowBatch& rows) { AppendRows(read, rows, reader.schema()); });
    ASSERT_TRUE(read == expected) << schema.ToString();
  }
}

TEST(ParquetWriter, LeavesADictionaryThatOutgrowsItsLimit) {
  const Schema schema = ParseType("struct(n bigint, s varchar)");
  std::vector<Scalar> numbers;
  std::vector<Scalar> texts;
  for (int64_t row = 0; row < 400'000; ++row) {
    const int64_t value = row < 50'000 ? row % 7 : row;
    numbers.push_back(row % 1000 == 0 ? Scalar() : Int128{value});
    texts.emplace_back(fmt::format("text number {}", value));
  }
  const RowBatch rows =
      MakeBatch({ArrayOf(schema.fields[0].type, numbers), ArrayOf(schema.fields[1].type, texts)}, std::ssize(numbers));
  std::string file;
  ParquetWriter writer(schema, {}, [&](std::string_view bytes) { file += bytes; });
  writer.Append(rows, 0, LengthOf(rows));
  const ColumnStats stats = writer.Finish();
  for (size_t i = 0; i < 2; ++i) ExpectStats(stats.children[i], ChildOf(rows, i), schema.fields[i].type);

  std::vector<std::string> expected;
  std::vector<std::string> read;
  AppendRows(expected, rows, schema);
  ParquetReader(ReaderOfBytes(file), std::ssize(file)).Read(0, kMiB, [&](const RowBatch& batch) {
    AppendRows(read, batch, schema);
  });
  EXPECT_TRUE(read == expected);
}

}  // namespace
}  // namespace lakefeed::test
