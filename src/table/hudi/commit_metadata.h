#pragma once

#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "table/hudi_conventions.h"

// Decodes and encodes the content of an instant's file. In memory it is a JSON tree with Hudi's field names.
namespace lakefeed::hudi {

// Decodes an instant's file, which is JSON or an Avro container. An empty file gives an empty object. Throws
// DamagedFile.
Json DecodeMetadata(std::string_view bytes);
// Encodes commit metadata as JSON or as an Avro container. Metadata that has partitionToReplaceFileIds is encoded as a
// replace commit.
std::string EncodeCommit(const Json& commit, bool as_json);
// Encodes the requested file of a replace commit, which is Avro in every timeline layout.
std::string EncodeReplacePlan(const Json& plan);
// Encodes the plan of a clean, which is Avro in every timeline layout.
std::string EncodeCleanPlan(const Json& plan);
// Encodes the completed file of a clean, which is Avro in every timeline layout.
std::string EncodeClean(const Json& clean);

// The Avro schema of a commit, or of a replace commit.
Json CommitSchema(bool replaces);

// The value of an entry of a commit's extraMetadata; empty if there is none.
std::string ExtraOf(const Json& commit, std::string_view key);

// Keys of extraMetadata. Each file of lakefeed's own instants names its writer (kWriterKey), its marker, and the marker
// that it follows.
inline constexpr const char* kMarkerKey = "lakefeed.marker";
inline constexpr const char* kFollowsKey = "lakefeed.follows";

}  // namespace lakefeed::hudi
