#include "table/hudi/read/slice_logs.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "format/avro/avro_values.h"
#include "format/number.h"

namespace lakefeed::hudi {
namespace {

using Kind = AvroType::Kind;

// The branches of an ordering value, each a record of one field. The last, a date, is found only in a list.
enum Wrapper : uint8_t {
  kNoValue,
  kBoolean,
  kInt,
  kLong,
  kFloat,
  kDouble,
  kBytes,
  kString,
  kDate,
  kDecimal,
  kTime,
  kTimestamp,
  kList
};
constexpr Kind kWrapped[] = {Kind::kNull,   Kind::kBoolean, Kind::kInt,    Kind::kLong, Kind::kFloat,
                             Kind::kDouble, Kind::kBytes,   Kind::kString, Kind::kInt,  Kind::kBytes,
                             Kind::kLong,   Kind::kLong,    Kind::kInt};

DeletedKey::Value ReadWrapped(AvroDecoder& in, int64_t wrapper) {
  if (wrapper < 0 || wrapper > kList)
    throw DamagedFile("a delete block has an ordering value of the unknown kind {}", wrapper);
  Scalar value = in.Read({.kind = kWrapped[wrapper]});
  return {wrapper == kDecimal ? FromBigEndian(std::get<std::string>(value)) : value, wrapper == kTimestamp};
}

std::vector<DeletedKey::Value> ReadOrdering(AvroDecoder& in) {
  const int64_t wrapper = in.Long();
  std::vector<DeletedKey::Value> values;
  if (wrapper != kList) {
    DeletedKey::Value value = ReadWrapped(in, wrapper);
    if (!IsNull(value.scalar) && (wrapper != kInt || std::get<Int128>(value.scalar) != 0))
      values.push_back(std::move(value));
  } else if (in.Long() != 0) {
    in.ForEachInBlocks([&] { values.push_back(ReadWrapped(in, in.Long())); });
  }
  return values;
}

std::string_view InstantOf(const LogBlock& block) { return block.Header(LogBlock::kInstant); }

}  // namespace

SliceLogs::SliceLogs(const FileSlice& slice, const Timeline& timeline, const std::string& at, FileAccess& access) {
  for (const SliceFile& file : slice.logs) {
    const std::string path = timeline.store().Describe(file.key);
    access.Decoding(path, [&] {
      const LogContent log = ParseLog(files_.emplace_back(access.ReadData(path)));
      // Only in version 6 do several writes share a file, so that a failed one may have torn it.
      bool is_whole = !log.has_torn_block || file.writers.empty() || timeline.config().has_first_layout();
      for (const std::string& writer : file.writers) is_whole &= std::ranges::contains(log.blocks, writer, InstantOf);
      if (!is_whole) throw DamagedFile("a block that was committed is cut short or missing");
      if ((log.has_torn_block || log.blocks.empty()) && file.writers.empty() && file.time < timeline.start())
        WarnOnce(fmt::format("{} is empty or holds a torn block, which is skipped as Hudi skips it", path));
      for (const LogBlock& block : log.blocks) {
        const std::string time(InstantOf(block));
        if (block.kind == LogBlock::kCommand || (time <= at && timeline.IsVisible(time))) Add(block, path);
      }
    });
  }
  FoldCompactions();
}

void SliceLogs::Add(const LogBlock& block, const std::string& path) {
  switch (block.kind) {
    case LogBlock::kCommand:
      if (block.Header(LogBlock::kCommandKind) != "0") throw DamagedFile("it holds a command other than a rollback");
      std::erase_if(blocks_,
                    [&](const Block& earlier) { return InstantOf(earlier) == block.Header(LogBlock::kTarget); });
      return;
    case LogBlock::kChangeCapture: return;
    case LogBlock::kAvro:
    case LogBlock::kParquet:
    case LogBlock::kDelete: return blocks_.push_back({block, path});
    default:
      throw Error(ErrorKind::kConfig, "{} holds {}, which lakefeed cannot read; compact the table with Hudi", path,
                  block.kind == LogBlock::kHFile ? "an HFile log block"
                                                 : fmt::format("a log block of the kind {}", block.kind));
  }
}

// The blocks of a log compaction take the place of the newest of those that they rewrote.
void SliceLogs::FoldCompactions() {
  for (size_t at = 0; at < blocks_.size(); ++at) {
    const auto rewritten = SplitText(blocks_[at].Header(LogBlock::kCompacted), ',');
    const auto is_rewritten = [&](const Block& block) {
      return !InstantOf(block).empty() && std::ranges::contains(rewritten, InstantOf(block));
    };
    const auto newest =
        std::ranges::find_last_if(blocks_.begin(), blocks_.begin() + static_cast<int64_t>(at), is_rewritten);
    if (newest.empty()) continue;
    const std::string_view compaction = InstantOf(blocks_[at]);
    std::stable_partition(newest.begin(), blocks_.end(),
                          [&](const Block& block) { return InstantOf(block) == compaction; });
    at -= std::erase_if(blocks_, is_rewritten);
  }
}

void ForEachDeletedKey(const LogBlock& block, const std::function<void(const DeletedKey&)>& visit) {
  AvroDecoder in(block.DeleteDatum());
  const auto optional_text = [&] { return in.Long() == 0 ? std::string_view() : in.Bytes(); };
  in.ForEachInBlocks([&] {
    std::string key(optional_text());
    optional_text();  // the partition
    visit({std::move(key), ReadOrdering(in)});
  });
  if (!in.at_end()) throw DamagedFile("a delete block holds more than its keys");
}

}  // namespace lakefeed::hudi
