#pragma once

#include <memory>
#include <vector>

#include "storage/part_uploads.h"

namespace lakefeed::s3 {

class Bucket;

// Multipart uploads. `bucket` must outlive them. With `are_foreign`, another program may have begun an upload, and its
// parts then get whichever checksums that program asked for.
std::unique_ptr<PartUploads> NewPartUploads(Bucket& bucket, bool are_foreign);

// The unfinished uploads below the bucket's prefix; none if the credentials may not list them.
std::vector<OpenUpload> ListUploads(Bucket& bucket);
// Succeeds also if the upload is gone already.
void AbortUpload(Bucket& bucket, const OpenUpload& upload);

}  // namespace lakefeed::s3
