#include <gtest/gtest.h>

#include <bit>
#include <charconv>

#include "base/checksum.h"
#include "base/text.h"
#include "format/cell.h"
#include "format/number.h"
#include "support.h"

namespace lakefeed::test {
namespace {

TEST(Units, ParseOrRefuse) {
  const std::pair<std::string_view, std::optional<int64_t>> sizes[] = {
      {"512B", 512}, {"64MiB", 64 << 20}, {"1.5 kb", 1500}, {"64", {}}, {"9999999TiB", {}}, {"-1B", {}}, {"", {}}};
  for (const auto& [text, bytes] : sizes) EXPECT_EQ(ParseByteSize(text), bytes) << text;
  const std::pair<std::string_view, std::optional<int64_t>> durations[] = {
      {"100ms", 100}, {"10s", 10'000}, {"2 days", 2 * kDayMs}, {"1 week", 7 * kDayMs}, {"0", 0},
      {"10", {}},     {"1x", {}}};
  for (const auto& [text, milliseconds] : durations) EXPECT_EQ(ParseDurationMs(text), milliseconds) << text;
}

TEST(Location, HasOneSpelling) {
  EXPECT_EQ(Location::Parse("s3a://bucket/a/b/"), Location::Parse("s3://bucket/a/b"));
  EXPECT_EQ(Location::Parse("file:///a%20b/c").ToString(), "/a b/c");
  EXPECT_EQ(Location::Parse("../x/./y%20", "/base/dir").ToString(), "/base/x/y%20");
  EXPECT_TRUE(Location::Parse("/a/t").Contains(Location::Parse("/a/t/u")));
  EXPECT_FALSE(Location::Parse("/a/t").Contains(Location::Parse("/a/t2")));
  for (const char* wrong : {"", "s3:///key", "file://host/a", "s3://key:secret@bucket/a"})
    EXPECT_EQ(FailureOf([&] { Location::Parse(wrong); }), ErrorKind::kConfig) << wrong;
}

TEST(Crc64, CombinesAsOnePass) {
  EXPECT_EQ(Crc64(0, "123456789"), 0x995DC9BBDF1939FA);
  Dice dice(1);
  std::string bytes(5000, '\0');
  for (char& byte : bytes) byte = static_cast<char>(dice.Next());
  for (const size_t cut : {0, 1, 77, 4096, 5000}) {
    const std::string second = bytes.substr(cut);
    EXPECT_EQ(Crc64Combine(Crc64(0, bytes.substr(0, cut)), Crc64(0, second), std::ssize(second)), Crc64(0, bytes));
  }
}

TEST(Text, UpperBoundIsShortAndNoLess) {
  EXPECT_EQ(Utf8UpperBound("abc", 3), "abc");
  EXPECT_EQ(Utf8UpperBound("abcd", 3), "abd");
  EXPECT_EQ(Utf8UpperBound("a\uD7FFz", 2), "a\uE000");
  EXPECT_EQ(Utf8UpperBound("a\U0010FFFFz", 2), "b");
  EXPECT_EQ(Utf8UpperBound("\U0010FFFF\U0010FFFF", 1), std::nullopt);
}

TEST(Time, ParsesOrRefuses) {
  const auto read = [](std::string_view text, DateOrder order) {
    return ParseTimeCell(text, order).transform([](ParsedTime time) { return FormatTimestamp(time.micros); });
  };
  const std::pair<std::string_view, std::optional<std::string>> cases[] = {
      {"2026-03-29T02:30:00+02:00", "2026-03-29T00:30:00.000000"},
      {"1969-12-31 23:59:59.999999999Z", "1969-12-31T23:59:59.999999"},
      {"0001-01-01", "0001-01-01T00:00:00.000000"},
      {"2024-02-29T12:00-0530", "2024-02-29T17:30:00.000000"},
      {"2026/1/31", "2026-01-31T00:00:00.000000"},
      {"Jan 31, 2026 12:05 AM", "2026-01-31T00:05:00.000000"},
      {"31-Jan-2026 3:04:05 PM", "2026-01-31T15:04:05.000000"},
      {"2026-02-29", {}},
      {"2026-13-01", {}},
      {"2026-01-01T24:00:00", {}},
      {"2026-01-01T00:00:00.", {}},
      {"2026-01-01T00:00:00.1234567890", {}},
      {"01/02/2026", {}},
      {"31 Jan 26", {}},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(read(text, DateOrder::kUnknown), expected) << text;
  EXPECT_EQ(read("01/02/2026", DateOrder::kDayFirst), "2026-02-01T00:00:00.000000");
  EXPECT_EQ(read("01/02/2026", DateOrder::kMonthFirst), "2026-01-02T00:00:00.000000");
}

TEST(Time, KeepsEachFractionalDigit) {
  Dice dice(3);
  for (int i = 0; i < 2000; ++i) {
    const std::string digits = fmt::format("{:09}", dice.Below(1'000'000'000)).substr(0, 1 + i % 9);
    const auto time = ParseIsoTime("1970-01-01T00:00:00." + digits);
    ASSERT_EQ(time.and_then(&ParsedTime::InNanos), std::stoll(fmt::format("{:0<9}", digits))) << digits;
  }
}

TEST(Text, HexDigitsAreThoseOfTheStandardLibrary) {
  for (int byte = 0; byte < 256; ++byte) {
    const auto c = static_cast<char>(byte);
    int expected = -1;
    std::from_chars(&c, &c + 1, expected, 16);
    EXPECT_EQ(HexDigit(c), expected) << byte;
  }
}

TEST(Number, ReadsEightDigitsAtOnceAsItDoesOneByOne) {
  Dice dice(4);
  for (int i = 0; i < 20'000; ++i) {
    const int count = 1 + dice.Below(38);
    std::string text(1, static_cast<char>('1' + dice.Below(9)));
    while (std::ssize(text) < count) text += static_cast<char>(dice.OneIn(4) ? '0' : '0' + dice.Below(10));
    Int128 expected = 0;
    for (const char c : text) expected = expected * 10 + (c - '0');
    const int scale = dice.Below(count);
    if (scale > 0) text.insert(count - scale, ".");
    const auto scaled = [&](const Number& number) { return number.Scaled(38, scale); };
    ASSERT_TRUE(Number::Parse(text).and_then(scaled) == expected) << text;
    text[dice.Below(text.size())] = "/: \xB0"[dice.Below(4)];
    ASSERT_FALSE(Number::Parse(text)) << text;
  }
}

bool FitsDouble(std::string_view text) {
  return Number::Parse(text).and_then([](const Number& number) { return number.ToReal<double>(true); }).has_value();
}

TEST(Number, FitsADoubleOnlyIfNoDigitIsLost) {
  for (const char* text : {"0.1", "-0", "9007199254740992", "0.30000000000000004", "0.10000000000000001", "1e308",
                           "5e-324", "NaN", "123456789.123456000"}) {
    EXPECT_TRUE(FitsDouble(text)) << text;
  }
  for (const char* text : {"9007199254740993", "0.12345678901234567", "1234567890123456.78", "1e400", "1e-400",
                           "18446744073709551615", "01", "1.", "+1"}) {
    EXPECT_FALSE(FitsDouble(text)) << text;
  }
  Dice dice(2);
  for (int i = 0; i < 50'000; ++i) {
    const double value =
        i % 2 == 0 ? static_cast<double>(dice.Next() >> 11) * 0x1p-53 * 360 : std::bit_cast<double>(dice.Next() >> 2);
    ASSERT_TRUE(FitsDouble(fmt::format("{}", value)) && FitsDouble(fmt::format("{:.17g}", value)))
        << fmt::format("{}", value);
  }
}

TEST(Type, PrintsAsItParses) {
  for (const char* text :
       {"bigint", "decimal(38,9)", "varchar[][]", R"x(struct(a map(varchar, double[]), "b ""c""" timestamptz)[])x"}) {
    const Type type = ParseType(text);
    EXPECT_EQ(type.ToString(), text);
  }
  EXPECT_EQ(ParseType("TIMESTAMP WITH TIME ZONE").kind, TypeKind::kTimestampTz);
  for (const char* wrong :
       {"", "bigints", "interval", "fixed(0)", "decimal(39,0)", "struct(a int, A int)", "int[", "map(int[], int)"}) {
    EXPECT_EQ(FailureOf([&] { ParseType(wrong); }), ErrorKind::kConfig) << wrong;
  }
}

}  // namespace
}  // namespace lakefeed::test
