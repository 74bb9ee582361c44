#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "storage/object_store.h"

// Where a store has no uploads of its own, an unfinished object lies beside its key, in a file or a folder named
// ".<name>.<16 hex digits>.upload". Readers of a folder skip such names. The key of that place is the upload's id.
namespace lakefeed {

// The key of the hidden place for an upload of `key`. `number` tells several uploads of one key apart.
std::string HiddenUploadKey(std::string_view key, uint64_t number);

// Whether a file or folder name has the form that HiddenUploadKey gives.
bool IsUploadName(std::string_view name);

// The upload whose hidden place is `key`, or is the folder directly above `key`. Returns nothing for other keys.
std::optional<OpenUpload> UploadHolding(std::string_view key);

// Whether an upload's id is indeed a hidden place for its key. Ids come from stored state, so this is checked before
// one is used, lest it lead to some other object.
bool IsHiddenUpload(const OpenUpload& upload);

// Whether a listing shows `key` to its caller. Folder markers, pieces of unfinished uploads and keys up to
// `options.start_after` are left out.
bool ShowsObject(const ListOptions& options, std::string_view key);
// Whether a listing shows `folder` to its caller. The hidden folders of uploads are left out.
bool ShowsFolder(std::string_view folder);

}  // namespace lakefeed
