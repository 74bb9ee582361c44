#include "random_data.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace lakefeed::test {
namespace {

Type RandomStruct(Dice& dice, int depth);

Type RandomType(Dice& dice, int depth) {
  if (depth > 0 && dice.OneIn(3)) {
    if (dice.OneIn(3)) return RandomStruct(dice, depth - 1);
    return dice.OneIn(3) ? Type::Map({TypeKind::kString}, RandomType(dice, depth - 1))
                         : Type::List(RandomType(dice, depth - 1));
  }
  return ParseType(
      dice.Pick({"boolean",       "tinyint",   "smallint",    "integer",      "bigint",         "bigint",
                 "float",         "double",    "double",      "decimal(9,2)", "decimal(18,3)",  "decimal(22,2)",
                 "decimal(38,9)", "varchar",   "varchar",     "varchar",      "json",           "blob",
                 "date",          "timestamp", "timestamptz", "timestamp_ns", "timestamptz_ns", "time",
                 "uuid",          "fixed(4)",  "fixed(20)"}));
}

Type RandomStruct(Dice& dice, int depth) {
  Type type;
  for (int count = 1 + dice.Below(7); count > 0; --count) {
    const std::string name =
        dice.Pick({"a", "ab", "id", "value", "user_id", "é", "quo\"te", "exactly_thirty_characters_long",
                   "a_name_that_is_longer_than_thirty_two_bytes_1", "a_name_that_is_longer_than_thirty_two_bytes_2"});
    if (!type.Named(name)) type.fields.push_back({name, RandomType(dice, depth)});
  }
  return type;
}

class RecordMaker {
 public:
  RecordMaker(Dice& dice, int oddities) : dice_(dice), oddities_(oddities) {}

  std::string Object(const Type& type) {
    std::vector<std::string> members;
    for (const Field& field : type.fields) {
      std::string key;
      AppendJsonString(key, field.name);
      if (Odd()) continue;
      if (Odd() && field.name.starts_with('a')) key.replace(1, 1, dice_.Pick({"A", "\\u0061"}));
      members.push_back(Member(key, Value(field.type)));
      if (Odd())
        members.push_back(Member(dice_.OneIn(2) ? key : String(), dice_.OneIn(2) ? Value(field.type) : Any(2)));
    }
    if (Odd() && !members.empty()) std::swap(members[dice_.Below(members.size())], members.back());
    return "{" + Space() + Join(members, ",") + "}";
  }

 private:
  bool Odd() { return oddities_ > 0 && dice_.OneIn(oddities_); }
  std::string Space() { return Odd() ? dice_.Pick({" ", "\t", "  \r"}) : ""; }
  std::string Member(const std::string& key, const std::string& value) { return Space() + key + Space() + ":" + value; }

  std::string Digits(int count) {
    std::string digits(1, static_cast<char>('1' + dice_.Below(9)));
    while (std::ssize(digits) < count) digits += static_cast<char>('0' + dice_.Below(10));
    return digits;
  }
  std::string Integer(int digits_max) {
    return dice_.Pick({"", "", "-"}) + (dice_.OneIn(9) ? "0" : Digits(1 + dice_.Below(digits_max)));
  }

  std::string String() {
    std::string text = "\"";
    for (int count = dice_.Below(dice_.OneIn(4) ? 70 : 4); count > 0; --count) {
      text += dice_.OneIn(8) ? dice_.Pick({"\\n", "\\\"", "\\\\", "\\/", "\\b", "\\u00e9", "\\u0000", "\\uD83D\\ude00",
                                           "é", "日本", "😀", "{", "]", ",", "\x7F"})
                             : std::string(1, static_cast<char>('a' + dice_.Below(3)));
      if (Odd() && dice_.OneIn(8)) text += dice_.Pick({"\\ud83d", "\\ude00", "\\ud83d\\u0041"});
    }
    return text + '"';
  }

  std::string Any(int depth) {
    if (dice_.OneIn(3)) {
      return dice_.Pick({"null",
                         "[]",
                         "{}",
                         "[null]",
                         "NaN",
                         "-Infinity",
                         "1e3",
                         "1.0",
                         "-0",
                         "-0.0",
                         "1E400",
                         "1e-400",
                         "9007199254740993",
                         "9223372036854775807",
                         "-9223372036854775808",
                         "9223372036854775808",
                         "0.30000000000000004",
                         "0.12345678901234567",
                         "\"12\"",
                         "\"true\"",
                         "\"2026-02-30\""});
    }
    Type type = RandomType(dice_, depth);
    return type.kind == TypeKind::kJson ? String() : Content(type);
  }

  std::string Value(const Type& type) {
    return Space() + (dice_.OneIn(7) ? "null" : (Odd() ? Any(2) : Content(type))) + Space();
  }

  std::string Content(const Type& type) {
    const auto date = [&] {
      return fmt::format("\"{}-{:02}-{:02}", 1900 + dice_.Below(200), 1 + dice_.Below(12), 1 + dice_.Below(28));
    };
    const auto time = [&] {
      return fmt::format("{}T{:02}:{:02}:07{}", date(), dice_.Below(24), dice_.Below(60),
                         dice_.Pick({"", ".5", ".123456"}));
    };
    std::vector<std::string> items;
    switch (type.kind) {
      case TypeKind::kBool: return dice_.Pick({"true", "false"});
      case TypeKind::kInt8: return Integer(2);
      case TypeKind::kInt16: return Integer(4);
      case TypeKind::kInt32: return Integer(Odd() ? 10 : 9);
      case TypeKind::kInt64: return Integer(Odd() ? 20 : 18);
      case TypeKind::kFloat: return Integer(3) + "." + Digits(2);
      case TypeKind::kDouble:
        return Integer(8) +
               dice_.Pick({"", "." + Digits(1 + dice_.Below(Odd() ? 14 : 7)), ".00" + Digits(2), ".5e-7", "E+12"});
      case TypeKind::kDecimal: return Integer(type.precision - type.scale) + "." + Digits(type.scale);
      case TypeKind::kString: return String();
      case TypeKind::kJson: return Any(2);
      case TypeKind::kBinary: return '"' + Base64Encode(fmt::format("\xFF{}", dice_.Below(500))) + '"';
      case TypeKind::kDate: return date() + '"';
      case TypeKind::kFixed: return '"' + Base64Encode(Digits(type.precision)) + '"';
      case TypeKind::kUuid: return '"' + FormatUuid(Digits(16)) + '"';
      case TypeKind::kTime: return '"' + time().substr(12) + '"';
      case TypeKind::kTimestampNtzNs: return date() + "T01:02:03.123456789\"";
      case TypeKind::kTimestampTzNs:
      case TypeKind::kTimestampTz: return time() + dice_.Pick({"Z", "+02:00", "-0530"}) + '"';
      case TypeKind::kTimestampNtz: return time() + '"';
      case TypeKind::kStruct: return Object(type);
      case TypeKind::kList:
        for (int count = dice_.Below(4); count > 0; --count) items.push_back(Value(type.fields[0].type));
        return "[" + Space() + Join(items, ",") + "]";
      case TypeKind::kMap:
        for (int count = dice_.Below(4); count > 0; --count)
          items.push_back(Member(String(), Value(type.fields[1].type)));
        return "{" + Space() + Join(items, ",") + "}";
    }
    return "";
  }

  Dice& dice_;
  int oddities_;
};

}  // namespace

Schema RandomSchema(Dice& dice) { return RandomStruct(dice, 3); }

std::string RandomRecord(Dice& dice, const Schema& schema, int oddities) {
  return RecordMaker(dice, oddities).Object(schema);
}

}  // namespace lakefeed::test
