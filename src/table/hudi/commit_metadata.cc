#include "table/hudi/commit_metadata.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "format/avro/avro_file.h"
#include "format/avro/avro_json.h"
#include "table/json_forms.h"

namespace lakefeed::hudi {
namespace {

Json Optional(std::string_view name, Json type) {
  return {{"name", name}, {"type", Json::array({"null", std::move(type)})}, {"default", nullptr}};
}

Json RecordType(std::string_view name, Json fields) {
  return {
      {"type", "record"}, {"name", name}, {"namespace", "org.apache.hudi.avro.model"}, {"fields", std::move(fields)}};
}

Json Mandatory(std::string_view name, Json type) { return {{"name", name}, {"type", std::move(type)}}; }
Json TextType() { return {{"type", "string"}, {"avro.java.string", "String"}}; }
Json MapType(Json values) { return {{"type", "map"}, {"values", std::move(values)}, {"avro.java.string", "String"}}; }
Json ArrayType(Json items) { return {{"type", "array"}, {"items", std::move(items)}}; }
Json VersionField() { return Mandatory("version", Json::array({"int", "null"})); }

std::string EncodeContainer(const std::string& schema, const AvroType& type, const Json& record) {
  AvroWriter file(schema, {{"avro.codec", "null"}});
  WriteJsonAsAvro(file.NextRecord(), type, record);
  return file.Finish();
}

std::string EncodeAs(const Json& schema, const Json& record) {
  return EncodeContainer(DumpJson(schema), AvroType::Parse(schema), record);
}

void RequireSoundCommit(const Json& commit) {
  using enum JsonForm;
  RequireShallow(commit);
  RequireForms(commit, "the instant",
               {{"partitionToWriteStats", kObject},
                {"partitionToReplaceFileIds", kObject},
                {"extraMetadata", kObject},
                {"operationType", kText},
                {"compacted", kFlag}});
  const auto require_lists = [&](const char* key) -> const Json& {
    if (std::ranges::all_of(Member(commit, key), &Json::is_array)) return Member(commit, key);
    throw DamagedFile("'{}' must hold lists", key);
  };
  for (const Json& stats : require_lists("partitionToWriteStats")) {
    for (const Json& stat : stats) {
      RequireForms(stat, "a written file",
                   {{"fileId", kText},
                    {"path", kText},
                    {"prevCommit", kText},
                    {"partitionPath", kText},
                    {"numWrites", kCounter},
                    {"numDeletes", kCounter},
                    {"numInserts", kCounter},
                    {"fileSizeInBytes", kCounter},
                    {"totalWriteBytes", kCounter}});
    }
  }
  for (const Json& ids : require_lists("partitionToReplaceFileIds")) {
    if (!std::ranges::all_of(ids, &Json::is_string)) throw DamagedFile("the id of a replaced file must be text");
  }
  for (const auto& [key, value] : Member(commit, "extraMetadata").items()) {
    if (!value.is_string() && !value.is_null())
      throw DamagedFile("'{}' of the extra metadata must be text", Excerpt(key));
  }
}

}  // namespace

// Hudi resolves fields by name, and fills in those that are left out here.
Json CommitSchema(bool replaces) {
  const Json text = TextType();
  Json stat = Json::array();
  for (const char* name : {"fileId", "path", "prevCommit", "partitionPath"}) stat.push_back(Optional(name, text));
  for (const char* name : {"numWrites", "numDeletes", "numUpdateWrites", "numInserts", "totalWriteBytes",
                           "totalWriteErrors", "totalLogRecords", "totalLogFiles", "totalUpdatedRecordsCompacted",
                           "totalLogBlocks", "totalCorruptLogBlock", "totalRollbackBlocks", "fileSizeInBytes"})
    stat.push_back(Optional(name, "long"));
  Json fields = Json::array(
      {Optional("partitionToWriteStats", MapType(ArrayType(RecordType("HoodieWriteStat", std::move(stat))))),
       Optional("compacted", "boolean"), Optional("extraMetadata", MapType(text)), Optional("operationType", text)});
  if (replaces) fields.push_back(Optional("partitionToReplaceFileIds", MapType(ArrayType(text))));
  return RecordType(replaces ? "HoodieReplaceCommitMetadata" : "HoodieCommitMetadata", std::move(fields));
}

Json DecodeMetadata(std::string_view bytes) {
  Json metadata = Json::object();
  if (bytes.starts_with("Obj\x01")) {
    const AvroReader file(bytes);
    metadata = nullptr;
    file.ForEachRecord([&](AvroDecoder& in) { metadata = ReadAvroAsJson(in, file.schema()); });
  } else if (!Trim(bytes).empty()) {
    metadata = TryParseJson(bytes);
  }
  if (!metadata.is_object()) throw DamagedFile("it holds neither a JSON object nor an Avro record");
  RequireSoundCommit(metadata);
  return metadata;
}

std::string EncodeCommit(const Json& commit, bool as_json) {
  if (as_json) return DumpJson(commit);
  if (commit.contains("partitionToReplaceFileIds")) return EncodeAs(CommitSchema(true), commit);
  static const std::string kSchema = DumpJson(CommitSchema(false));
  static const AvroType kType = AvroType::Parse(CommitSchema(false));
  return EncodeContainer(kSchema, kType, commit);
}

std::string EncodeReplacePlan(const Json& plan) {
  return EncodeAs(RecordType("HoodieRequestedReplaceMetadata",
                             {Optional("operationType", TextType()), Optional("extraMetadata", MapType(TextType()))}),
                  plan);
}

std::string EncodeCleanPlan(const Json& plan) {
  const Json text = TextType();
  const Json instant = RecordType("HoodieActionInstant",
                                  {Mandatory("timestamp", text), Mandatory("action", text), Mandatory("state", text)});
  const Json file =
      RecordType("HoodieCleanFileInfo", {Optional("filePath", text), Optional("isBootstrapBaseFile", "boolean")});
  return EncodeAs(
      RecordType("HoodieCleanerPlan",
                 {Optional("earliestInstantToRetain", instant), Mandatory("lastCompletedCommitTimestamp", text),
                  Mandatory("policy", text), Optional("filesToBeDeletedPerPartition", MapType(ArrayType(text))),
                  VersionField(), Optional("filePathsToBeDeletedPerPartition", MapType(ArrayType(file))),
                  Optional("partitionsToBeDeleted", ArrayType(text)), Optional("extraMetadata", MapType(text))}),
      plan);
}

std::string EncodeClean(const Json& clean) {
  const Json text = TextType();
  const Json partition =
      RecordType("HoodieCleanPartitionMetadata",
                 {Mandatory("partitionPath", text), Mandatory("policy", text),
                  Mandatory("deletePathPatterns", ArrayType(text)), Mandatory("successDeleteFiles", ArrayType(text)),
                  Mandatory("failedDeleteFiles", ArrayType(text)), Optional("isPartitionDeleted", "boolean")});
  return EncodeAs(RecordType("HoodieCleanMetadata",
                             {Mandatory("startCleanTime", text), Mandatory("timeTakenInMillis", "long"),
                              Mandatory("totalFilesDeleted", "int"), Mandatory("earliestCommitToRetain", text),
                              Mandatory("lastCompletedCommitTimestamp", text),
                              Mandatory("partitionMetadata", MapType(partition)), VersionField()}),
                  clean);
}

std::string ExtraOf(const Json& commit, std::string_view key) {
  const Json& value = Member(Member(commit, "extraMetadata"), key);
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace lakefeed::hudi
