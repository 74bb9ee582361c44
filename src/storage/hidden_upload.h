#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "storage/object_store.h"

// Where a store has no uploads of its own, an unfinished object lies beside its key, in a file or a folder named
// ".<name>.<16 hex digits>.upload". Readers of a folder skip such names. The key of that place is the upload's id.
namespace lakefeed {

std::string HiddenUploadKey(std::string_view key, uint64_t number);

bool IsUploadName(std::string_view name);

// The upload that an object is, or lies directly inside.
std::optional<OpenUpload> UploadHolding(std::string_view key);

// Ids come from stored state, and must not lead to any other object.
bool IsHiddenUpload(const OpenUpload& upload);

// Whether a listing shows this key or folder to its caller. Folder markers and pieces of unfinished uploads are left
// out.
bool ShowsObject(const ListOptions& options, std::string_view key);
bool ShowsFolder(std::string_view folder);

}  // namespace lakefeed
