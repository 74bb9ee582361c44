#include "base/checksum.h"
#include "base/json.h"
#include "compat/arroyo/job.h"
#include "format/compression.h"
#include "fuzzer.h"
#include "progress/state.h"
#include "source/files/file_ledger.h"
#include "table/hudi/write/journal.h"
#include "target/files/record.h"

namespace lakefeed::fuzz {
namespace {

// With a checksum that holds, so that the decoder behind it is reached.
std::string Sealed(std::string_view body_key, std::string_view body) {
  const Json parsed = Json::parse(body, nullptr, false);
  if (parsed.is_discarded() || body.size() > 8192) return std::string(body);
  return DumpJson({{"version", 1}, {"checksum", fmt::format("{:016x}", Hash64(DumpJson(parsed)))}, {body_key, parsed}});
}

void ReadLedger(std::string_view plain) {
  FileLedger ledger;
  ledger.LoadTail(CompressZstd(plain));
  const FileLedger::Staged staged = ledger.Stage({}, "segment");
  FileLedger again;
  if (staged.new_segment) again.LoadSegment("segment", *staged.new_segment);
  again.LoadTail(staged.tail);
  Require(again.CountFiles({}) == ledger.CountFiles({}), "a ledger survives being stored");
}

}  // namespace

void FuzzArroyoState(std::string_view input) {
  const uint8_t choice = TakeChoice(input);
  const std::vector<arroyo::StateValue> values = {{std::string(input), choice & 1, "value"}};
  switch (choice >> 1 & 7) {
    case 0: return void(arroyo::DecodeSink({.recovery = values}));
    case 1: return void(arroyo::DecodeSink({.pre_commits = values}));
    case 2: return void(arroyo::DecodeSink({.commits = values}));
    case 3: return void(arroyo::DecodeSource(values));
    case 4: return void(arroyo::DecodeOperator(input, 3));
    default:
      const Location folder = FreshFolder().Child("checkpoint-0000003");
      WriteFile(folder.Child((choice & 1) != 0 ? "checkpoint-manifest.pb" : "metadata"), input);
      arroyo::OpenCheckpoint(folder, {}, ConfinedRuntime());
  }
}

void FuzzOwnState(std::string_view input) {
  switch (TakeChoice(input) % 4) {
    case 0: {
      const std::string stored = EncodeState(DecodeState(Sealed("state", input)));
      return Require(EncodeState(DecodeState(stored)) == stored, "a state survives being stored");
    }
    case 1: {
      const std::string stored = files::EncodeRecord(files::DecodeRecord(Sealed("body", input)));
      return Require(files::EncodeRecord(files::DecodeRecord(stored)) == stored, "a record survives being stored");
    }
    case 2: {
      const Location table = FreshFolder();
      WriteFile(table.Child(hudi::Journal::kFolder).Child("default/0000000000000000001.json"), Sealed("entry", input));
      const auto store = ConfinedRuntime().Open(table, {});
      hudi::Journal journal(*store, "default");
      journal.Refresh();
      return Require(journal.newest().has_value(), "the journal finds its entry");
    }
    default: return ReadLedger(input);
  }
}

}  // namespace lakefeed::fuzz
