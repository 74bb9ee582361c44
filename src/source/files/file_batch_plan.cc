// FileBatch to a pin, and back.

#include "base/json.h"
#include "format/exact_json.h"
#include "source/files/file_batch.h"
#include "source/files/file_json.h"

namespace lakefeed {

FileBatch::FileBatch(ReadContext context, Owner owner, SourceSchema rules, const Json& pin, const Runtime& runtime)
    : context_{context.config, context.store, context.cache, pin.at("batch_time")},
      owner_(std::move(owner)),
      rules_(std::move(rules)),
      new_columns_(pin.at("new_columns")),
      bytes_max_(pin.at("bytes_max")),
      patient_(pin.at("patient")),
      runtime_(runtime),
      role_(pin.contains("first_file") ? Role::kPart : Role::kWholeOfParts),
      first_file_(MemberOr<size_t>(pin, "first_file", 0)),
      surveyed_(pin.at("surveyed")),
      awaits_survey_(pin.at("awaits_survey")),
      with_rescue_column_(pin.at("with_rescue_column")),
      may_rescue_(pin.at("may_rescue")),
      schema_(TypeFromExactJson(pin.at("schema"))),
      offered_(WithFileColumns(schema_, context_.config)) {
  for (const Json& file : pin.at("files")) {
    const QueuedFile queued{file.at(0), file.at(1), file.at(2), file.at(3)};
    files_.push_back({{queued, file.at(4), file.at(5)}, file.at(6), file.at(7), file.at(8), file.at(9)});
  }
  for (const Json& cut : pin.at("splits")) {
    FileSplit& split = file_splits_.emplace_back(Uncut(cut.at(0).get<size_t>() - first_file_));
    split.file = cut[0];
    split.begin = cut.at(1);
    split.end = cut.at(2);
    split.is_one_of_several = cut.at(3);
    splits_.push_back({cut.at(4), split.Encode()});
  }
  if (role_ == Role::kPart) return;
  records_ = ShapeFromExactJson(pin.at("records"));
  warnings_ = pin.at("warnings");
  FileQueue::Remainder remainder{{pin.at("files_left"), pin.at("bytes_left")}, pin.at("full_listing_ms")};
  for (const Json& noted : pin.at("noted"))
    remainder.noted.emplace_back(PercentDecode(noted.at(0).get<std::string>()), noted.at(1));
  std::deque<QueuedFile> waiting;
  for (const File& file : files_) waiting.push_back(file.outcome.file);
  owner_.queue.Restore(std::move(waiting), std::move(remainder));
}

std::string FileBatch::Pin(std::optional<SplitRange> part) const {
  Json pin = {{"kind", kPinKind},
              {"batch_time", context_.batch_time},
              {"new_columns", new_columns_},
              {"bytes_max", bytes_max_},
              {"patient", patient_},
              {"surveyed", surveyed_},
              {"awaits_survey", awaits_survey_},
              {"with_rescue_column", with_rescue_column_},
              {"may_rescue", may_rescue_},
              {"schema", ExactJson(schema_)}};
  const auto [begin, end] = part.value_or(SplitRange{0, splits_.size()});
  Json& cuts = pin["splits"] = Json::array();
  for (size_t i = begin; i < end; ++i) {
    const FileSplit& split = file_splits_[i];
    cuts.push_back({split.file, split.begin, split.end, split.is_one_of_several, splits_[i].bytes});
  }
  const size_t first_file = part ? file_splits_[begin].file : 0;
  Json& files = pin["files"] = Json::array();
  for (size_t i = first_file; i < (part ? file_splits_[end - 1].file + 1 : files_.size()); ++i) {
    const File& file = files_[i];
    const auto& [queued, look_again, vanished] = file.outcome;
    files.push_back({queued.object, queued.settled, queued.looks, queued.unread_bytes, look_again, vanished, file.entry,
                     file.is_left_out, file.must_not_split, file.damage});
  }
  if (part) {
    pin["first_file"] = first_file;
    return DumpJson(pin);
  }
  const FileQueue::Remainder remainder = owner_.queue.RemainderAfter(files_.size());
  pin.update({{"records", ExactJson(records_)},
              {"warnings", warnings_},
              {"files_left", remainder.backlog.files},
              {"bytes_left", remainder.backlog.bytes},
              {"full_listing_ms", remainder.full_listing_ms},
              {"noted", Json::array()}});
  for (const auto& [key, entry] : remainder.noted) pin["noted"].push_back({SpellKey(key), entry});
  return DumpJson(pin);
}

}  // namespace lakefeed
