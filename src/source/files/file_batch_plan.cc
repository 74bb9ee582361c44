// FileBatch to a pin, and back.

#include "base/json.h"
#include "format/exact_json.h"
#include "source/files/file_batch.h"
#include "source/files/file_json.h"

namespace lakefeed {

FileBatch::FileBatch(ReadContext context, Owner owner, SourceSchema rules, const Json& saved, const Runtime& runtime)
    : context_{context.config, context.store, context.cache, saved.at("batch_time")},
      owner_(std::move(owner)),
      rules_(std::move(rules)),
      new_columns_(saved.at("new_columns")),
      bytes_max_(saved.at("bytes_max")),
      patient_(saved.at("patient")),
      runtime_(runtime),
      role_(saved.contains("first_file") ? Role::kPart : Role::kWholeOfParts),
      first_file_(MemberOr<size_t>(saved, "first_file", 0)),
      is_schema_scanned_(saved.at("surveyed")),
      awaits_schema_scan_(saved.at("awaits_survey")),
      with_rescue_column_(saved.at("with_rescue_column")),
      may_rescue_(saved.at("may_rescue")),
      schema_(TypeFromExactJson(saved.at("schema"))),
      offered_(WithFileColumns(schema_, context_.config)) {
  for (const Json& file : saved.at("files")) {
    const QueuedFile queued{file.at(0), file.at(1), file.at(2), file.at(3)};
    files_.push_back({{queued, file.at(4), file.at(5)}, file.at(6), file.at(7), file.at(8), file.at(9)});
  }
  for (const Json& cut : saved.at("splits")) {
    FileSplit& split = file_splits_.emplace_back(Uncut(cut.at(0).get<size_t>() - first_file_));
    split.file = cut[0];
    split.begin = cut.at(1);
    split.end = cut.at(2);
    split.is_one_of_several = cut.at(3);
    splits_.push_back({cut.at(4), split.Encode()});
  }
  if (role_ == Role::kPart) return;
  records_ = ShapeFromExactJson(saved.at("records"));
  warnings_ = saved.at("warnings");
  FileQueue::Remainder remainder{{saved.at("files_left"), saved.at("bytes_left")}, saved.at("full_listing_ms")};
  for (const Json& recorded : saved.at("noted"))
    remainder.recorded.emplace_back(PercentDecode(recorded.at(0).get<std::string>()), recorded.at(1));
  std::deque<QueuedFile> waiting;
  for (const File& file : files_) waiting.push_back(file.outcome.file);
  owner_.queue.Restore(std::move(waiting), std::move(remainder));
}

std::string FileBatch::Save(std::optional<SplitRange> part) const {
  Json saved = {{"kind", kPlanKind},
                {"batch_time", context_.batch_time},
                {"new_columns", new_columns_},
                {"bytes_max", bytes_max_},
                {"patient", patient_},
                {"surveyed", is_schema_scanned_},
                {"awaits_survey", awaits_schema_scan_},
                {"with_rescue_column", with_rescue_column_},
                {"may_rescue", may_rescue_},
                {"schema", ExactJson(schema_)}};
  const auto [begin, end] = part.value_or(SplitRange{0, splits_.size()});
  Json& cuts = saved["splits"] = Json::array();
  for (size_t i = begin; i < end; ++i) {
    const FileSplit& split = file_splits_[i];
    cuts.push_back({split.file, split.begin, split.end, split.is_one_of_several, splits_[i].bytes});
  }
  const size_t first_file = part ? file_splits_[begin].file : 0;
  Json& files = saved["files"] = Json::array();
  for (size_t i = first_file; i < (part ? file_splits_[end - 1].file + 1 : files_.size()); ++i) {
    const File& file = files_[i];
    const auto& [queued, look_again, vanished] = file.outcome;
    files.push_back({queued.object, queued.settled, queued.looks, queued.unread_bytes, look_again, vanished, file.entry,
                     file.is_left_out, file.must_not_split, file.damage});
  }
  if (part) {
    saved["first_file"] = first_file;
    return DumpJson(saved);
  }
  const FileQueue::Remainder remainder = owner_.queue.RemainderAfter(files_.size());
  saved.update({{"records", ExactJson(records_)},
                {"warnings", warnings_},
                {"files_left", remainder.backlog.files},
                {"bytes_left", remainder.backlog.bytes},
                {"full_listing_ms", remainder.full_listing_ms},
                {"noted", Json::array()}});
  for (const auto& [key, entry] : remainder.recorded) saved["noted"].push_back({SpellKey(key), entry});
  return DumpJson(saved);
}

}  // namespace lakefeed
