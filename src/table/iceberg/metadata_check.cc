#include "table/iceberg/metadata_check.h"

#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "table/json_forms.h"

namespace lakefeed::iceberg {
namespace {

void RequireSoundType(const Json& type) {
  using enum JsonForm;
  if (type.is_string()) return;
  RequireForms(type, "a type",
               {{"type", kText},
                {"fields", kList},
                {"schema-id", kId},
                {"identifier-field-ids", kList},
                {"element-id", kId, type.contains("element")},
                {"key-id", kId, type.contains("key")},
                {"value-id", kId, type.contains("value")},
                {"element-required", kFlag},
                {"value-required", kFlag}});
  for (const char* part : {"element", "key", "value"}) {
    if (type.contains(part)) RequireSoundType(type[part]);
  }
  for (const Json& field : Member(type, "fields")) {
    RequireForms(field, "a field", {{"id", kId, true}, {"name", kText, true}, {"required", kFlag}, {"doc", kText}});
    RequireSoundType(Member(field, "type"));
  }
}

void RequireSoundSpecFields(const Json& fields) {
  using enum JsonForm;
  for (const Json& field : fields)
    RequireForms(field, "a partition field",
                 {{"name", kText, true}, {"transform", kText, true}, {"source-id", kId}, {"field-id", kId}});
}

}  // namespace

void RequireSoundMetadata(const Json& json) {
  using enum JsonForm;
  RequireShallow(json);
  RequireForms(json, "the table",
               {{"table-uuid", kText},
                {"location", kText, true},
                {"last-sequence-number", kCounter},
                {"last-updated-ms", kCounter},
                {"last-column-id", kId},
                {"current-schema-id", kId},
                {"default-spec-id", kId},
                {"last-partition-id", kId},
                {"current-snapshot-id", kLong},
                {"next-row-id", kCounter},
                {"schema", kObject},
                {"schemas", kList},
                {"partition-spec", kList},
                {"partition-specs", kList},
                {"properties", kObject},
                {"refs", kObject},
                {"snapshots", kList},
                {"snapshot-log", kList},
                {"metadata-log", kList},
                {"statistics", kList},
                {"partition-statistics", kList}});
  if (!Member(json, "schema").is_null()) RequireSoundType(json["schema"]);
  for (const Json& schema : Member(json, "schemas")) {
    RequireForms(schema, "a schema", {{"fields", kList, true}});
    RequireSoundType(schema);
  }
  RequireSoundSpecFields(Member(json, "partition-spec"));
  for (const Json& spec : Member(json, "partition-specs")) {
    RequireForms(spec, "a partition spec", {{"spec-id", kId}, {"fields", kList, true}});
    RequireSoundSpecFields(spec["fields"]);
  }
  for (const Json& snapshot : Member(json, "snapshots")) {
    RequireForms(snapshot, "a snapshot",
                 {{"snapshot-id", kLong, true},
                  {"parent-snapshot-id", kLong},
                  {"sequence-number", kCounter},
                  {"timestamp-ms", kCounter},
                  {"schema-id", kId},
                  {"manifest-list", kText},
                  {"manifests", kList},
                  {"summary", kObject},
                  {"first-row-id", kCounter},
                  {"added-rows", kCounter}});
  }
  for (const Json& ref : Member(json, "refs")) {
    RequireForms(ref, "a branch or tag",
                 {{"snapshot-id", kLong, true},
                  {"type", kText},
                  {"min-snapshots-to-keep", kCounter},
                  {"max-snapshot-age-ms", kLong},
                  {"max-ref-age-ms", kLong}});
  }
  for (const Json& entry : Member(json, "snapshot-log"))
    RequireForms(entry, "the snapshot log", {{"snapshot-id", kLong, true}, {"timestamp-ms", kCounter}});
  for (const Json& entry : Member(json, "metadata-log"))
    RequireForms(entry, "the metadata log", {{"metadata-file", kText, true}, {"timestamp-ms", kCounter}});
  for (const char* list : {"statistics", "partition-statistics"}) {
    for (const Json& entry : Member(json, list))
      RequireForms(entry, "the statistics",
                   {{"snapshot-id", kLong, true}, {"statistics-path", kText, true}, {"file-size-in-bytes", kCounter}});
  }
}

}  // namespace lakefeed::iceberg
