#include "table/hudi/commit_metadata.h"

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "format/avro/avro_file.h"
#include "format/avro/avro_json.h"

namespace lakefeed::hudi {
namespace {

Json Optional(std::string_view name, Json type) {
  return {{"name", name}, {"type", Json::array({"null", std::move(type)})}, {"default", nullptr}};
}

Json RecordType(std::string_view name, Json fields) {
  return {
      {"type", "record"}, {"name", name}, {"namespace", "org.apache.hudi.avro.model"}, {"fields", std::move(fields)}};
}

}  // namespace

// Hudi resolves fields by name, and fills in those that are left out here.
Json CommitSchema(bool replaces) {
  const Json text = {{"type", "string"}, {"avro.java.string", "String"}};
  const auto map_of = [](Json values) {
    return Json{{"type", "map"}, {"values", std::move(values)}, {"avro.java.string", "String"}};
  };
  const auto array_of = [](Json items) { return Json{{"type", "array"}, {"items", std::move(items)}}; };
  Json stat = Json::array();
  for (const char* name : {"fileId", "path", "prevCommit", "partitionPath"}) stat.push_back(Optional(name, text));
  for (const char* name : {"numWrites", "numDeletes", "numUpdateWrites", "numInserts", "totalWriteBytes",
                           "totalWriteErrors", "totalLogRecords", "totalLogFiles", "totalUpdatedRecordsCompacted",
                           "totalLogBlocks", "totalCorruptLogBlock", "totalRollbackBlocks", "fileSizeInBytes"})
    stat.push_back(Optional(name, "long"));
  Json fields = Json::array(
      {Optional("partitionToWriteStats", map_of(array_of(RecordType("HoodieWriteStat", std::move(stat))))),
       Optional("compacted", "boolean"), Optional("extraMetadata", map_of(text)), Optional("operationType", text)});
  if (replaces) fields.push_back(Optional("partitionToReplaceFileIds", map_of(array_of(text))));
  return RecordType(replaces ? "HoodieReplaceCommitMetadata" : "HoodieCommitMetadata", std::move(fields));
}

Json DecodeMetadata(std::string_view bytes) {
  Json metadata = Json::object();
  if (bytes.starts_with("Obj\x01")) {
    const AvroReader file(bytes);
    metadata = nullptr;
    file.ForEachRecord([&](AvroDecoder& in) { metadata = ReadAvroAsJson(in, file.schema()); });
  } else if (!Trim(bytes).empty()) {
    metadata = Json::parse(bytes, nullptr, false);
  }
  if (!metadata.is_object()) throw DamagedFile("it holds neither a JSON object nor an Avro record");
  return metadata;
}

std::string EncodeCommit(const Json& commit, bool as_json) {
  if (as_json) return DumpJson(commit);
  static const std::string kSchema = DumpJson(CommitSchema(false));
  static const AvroType kType = AvroType::Parse(CommitSchema(false));
  AvroWriter file(kSchema, {{"avro.codec", "null"}});
  WriteJsonAsAvro(file.NextRecord(), kType, commit);
  return file.Finish();
}

std::string ExtraOf(const Json& commit, std::string_view key) {
  const Json& value = Member(Member(commit, "extraMetadata"), key);
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace lakefeed::hudi
