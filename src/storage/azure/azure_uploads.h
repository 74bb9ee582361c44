#pragma once

#include <memory>

#include "storage/part_uploads.h"

namespace lakefeed::azure {

class Container;

// Returns the part uploads of a container, which must outlive the result.
//
// Azure has no uploads, only a blob's uncommitted blocks. So an upload is a hidden blob that says it is open, and each
// sending of a part is a block with an id of its own. Another program's upload has an empty id, and no such blob.
//
// With `are_fenced`, an upload keeps its blocks in the hidden blob and is copied from there. That copy fails once an
// abort has deleted the hidden blob.
std::unique_ptr<PartUploads> NewPartUploads(Container& container, bool are_fenced);

// Deletes the upload's hidden blob. No request drops a blob's uncommitted blocks without risk to the blob; Azure does
// that after a week.
void AbortUpload(Container& container, const OpenUpload& upload);

}  // namespace lakefeed::azure
