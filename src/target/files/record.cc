#include "target/files/record.h"

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace lakefeed::files {
namespace {

Json ToJson(const FileEntry& file) {
  // A key need not be UTF-8.
  Json json = {{"key", PercentEncode(file.key, "-._/=")},
               {"bytes", file.bytes},
               {"rows", file.rows},
               {"closed", file.is_closed},
               {"rest_crc", file.unsent_crc},
               {"first", file.first.Number()},
               {"last_batch", file.last_batch}};
  if (file.has_upload)
    json["upload"] = {
        {"id", PercentEncode(file.upload_id, "-._/=")}, {"part_bytes", file.part_bytes}, {"parts", file.parts}};
  for (const auto& [stash, offset, bytes] : file.unsent) json["rest"].push_back({stash.Number(), offset, bytes});
  return json;
}

FileEntry EntryIn(const Json& json) {
  FileEntry file{.key = PercentDecode(json.at("key").get<std::string>()),
                 .bytes = json.at("bytes"),
                 .rows = json.at("rows"),
                 .is_closed = json.at("closed"),
                 .has_upload = json.contains("upload"),
                 .unsent_crc = json.at("rest_crc"),
                 .first = Attempt::FromNumber(json.at("first")),
                 .last_batch = json.at("last_batch")};
  if (file.has_upload) {
    const Json& upload = json["upload"];
    file.upload_id = PercentDecode(upload.at("id").get<std::string>());
    file.part_bytes = upload.at("part_bytes");
    file.parts = upload.at("parts");
  }
  for (const Json& extent : Member(json, "rest"))
    file.unsent.push_back({Attempt::FromNumber(extent.at(0)), extent.at(1), extent.at(2)});
  return file;
}

}  // namespace

std::string EncodeRecord(const Record& record) {
  Json body = {{"number", record.number},
               {"run", record.run},
               {"marker", record.marker.Number()},
               {"format", record.format},
               {"partition_by", record.partition_by},
               {"schema", TypeToJson(record.schema)},
               {"state_path", record.state_path},
               {"serial_pattern", record.serial_pattern},
               {"next_serial", record.next_serial}};
  if (record.stores_partition_columns) body["stores_partition_columns"] = true;
  for (const FileEntry& file : record.files) body["files"].push_back(ToJson(file));
  return kStored.Seal(body);
}

Record DecodeRecord(std::string_view bytes) {
  const Json body = kStored.Unseal(bytes, "the stored record of open files");
  try {
    Record record{.number = body.at("number"),
                  .run = body.at("run"),
                  .marker = Attempt::FromNumber(body.at("marker")),
                  .format = body.at("format"),
                  .partition_by = body.at("partition_by"),
                  .stores_partition_columns = MemberOr(body, "stores_partition_columns", false),
                  .schema = TypeFromJson(body.at("schema")),
                  .state_path = body.at("state_path"),
                  .serial_pattern = body.at("serial_pattern"),
                  .next_serial = body.at("next_serial")};
    for (const Json& file : Member(body, "files")) record.files.push_back(EntryIn(file));
    return record;
  } catch (const Json::exception&) {
    throw DamagedFile("it is not a record of files");
  }
}

std::string EncodeEntry(const FileEntry& file) { return DumpJson(ToJson(file)); }

FileEntry DecodeEntry(std::string_view text) { return EntryIn(ParseJson(text)); }

}  // namespace lakefeed::files
