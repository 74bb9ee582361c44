#pragma once

#include <memory>
#include <vector>

#include "storage/part_uploads.h"

namespace lakefeed::s3 {

class Bucket;

// Returns S3's multipart uploads for `bucket`, which must outlive the result. With `are_foreign`, another program may
// have begun an upload, and its parts then get SHA-256 checksums if that program asked for them.
std::unique_ptr<PartUploads> NewPartUploads(Bucket& bucket, bool are_foreign);

// The unfinished uploads below the bucket's prefix; none if the credentials may not list them.
std::vector<OpenUpload> ListUploads(Bucket& bucket);
// Aborts a multipart upload. Succeeds also if the upload is gone already.
void AbortUpload(Bucket& bucket, const OpenUpload& upload);

}  // namespace lakefeed::s3
