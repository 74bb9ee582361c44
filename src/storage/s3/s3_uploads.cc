#include "storage/s3/s3_uploads.h"

#include <aws/core/utils/HashingUtils.h>
#include <aws/core/utils/xml/XmlSerializer.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/ListMultipartUploadsRequest.h>
#include <aws/s3/model/ListPartsRequest.h>
#include <aws/s3/model/UploadPartRequest.h>

#include <map>

#include "storage/s3/s3_bucket.h"

namespace lakefeed::s3 {
namespace {

// A tag is an ETag, or for an upload with checksums an XML element that holds both.
model::CompletedPart PartOf(int number, const std::string& tag) {
  auto part = model::CompletedPart().WithPartNumber(number).WithETag(tag);
  if (!tag.starts_with('<')) return part;
  const auto document = Aws::Utils::Xml::XmlDocument::CreateFromXmlString(tag);
  if (!document.WasParseSuccessful()) return part;
  const auto text = [&](const char* name) {
    auto node = document.GetRootElement().FirstChild(name);
    return node.IsNull() ? "" : Aws::Utils::Xml::DecodeEscapedXmlText(node.GetText());
  };
  part.SetETag(text("e_tag"));
  if (const std::string checksum = text("checksum_sha256"); !checksum.empty()) part.SetChecksumSHA256(checksum);
  return part;
}

class Parts final : public PartUploads {
 public:
  Parts(Bucket& bucket, bool is_foreign) : bucket_(bucket), is_foreign_(is_foreign) {}

  PartLimits limits() const override {
    return {.part_bytes_min = 5 * kMiB, .part_bytes_max = 5 * kGiB, .parts_max = 10'000, .wants_equal_parts = true};
  }

  std::string Begin(std::string_view key) override {
    auto request = bucket_.NewRequest<model::CreateMultipartUploadRequest>(key);
    bucket_.SetEncryption(request);
    return bucket_.Expect("write", key, bucket_.Retry([&] { return bucket_.client().CreateMultipartUpload(request); }))
        .GetUploadId();
  }

  std::string PutPart(const OpenUpload& upload, int number, std::string_view bytes) override {
    std::string checksum;
    if (is_foreign_ && HasChecksums(upload)) {
      MemoryStream stream(bytes.data(), bytes.size());
      checksum = Aws::Utils::HashingUtils::Base64Encode(Aws::Utils::HashingUtils::CalculateSHA256(stream));
    }
    auto outcome = bucket_.Retry([&] {
      auto request = bucket_.NewRequest<model::UploadPartRequest>(upload.key);
      request.SetUploadId(upload.id);
      request.SetPartNumber(number);
      checksum.empty() ? bucket_.SetChecksum(request, bytes)
                       : request.SetAdditionalCustomHeaderValue("x-amz-checksum-sha256", checksum);
      SetBody(request, bytes);
      return bucket_.client().UploadPart(request);
    });
    if (!outcome.IsSuccess() && IsGone(outcome.GetError())) throw UploadGone(bucket_.Describe(upload.key));
    std::string tag = bucket_.Expect("write", upload.key, std::move(outcome)).GetETag();
    if (checksum.empty()) return tag;
    return fmt::format("<PartMetadata><e_tag>{}</e_tag><checksum_sha256>{}</checksum_sha256></PartMetadata>", tag,
                       checksum);
  }

  void Complete(const OpenUpload& upload, const std::vector<std::string>& tags, int64_t size) override {
    model::CompletedMultipartUpload parts;
    int number = 0;
    for (const std::string& tag : tags) parts.AddParts(PartOf(++number, tag));
    auto request = bucket_.NewRequest<model::CompleteMultipartUploadRequest>(upload.key);
    request.SetUploadId(upload.id);
    request.SetMultipartUpload(std::move(parts));
    const auto outcome = bucket_.Retry([&] { return bucket_.client().CompleteMultipartUpload(request); });
    if (outcome.IsSuccess()) return;
    // A retry after a lost reply finds the upload gone and the object there.
    if (const auto object = bucket_.Stat(upload.key); object && object->size == size) return;
    if (IsGone(outcome.GetError())) throw UploadGone(bucket_.Describe(upload.key));
    bucket_.Fail("write", upload.key, outcome.GetError());
  }

  std::optional<int64_t> Measure(const OpenUpload& upload, const std::vector<std::string>& tags) override {
    std::map<int, model::Part> stored;
    auto request = bucket_.NewRequest<model::ListPartsRequest>(upload.key).WithUploadId(upload.id);
    for (bool has_more = true; has_more;) {
      auto outcome = bucket_.Retry([&] { return bucket_.client().ListParts(request); });
      if (!outcome.IsSuccess() && StatusOf(outcome.GetError()) == 403) return std::nullopt;
      if (!outcome.IsSuccess() && IsGone(outcome.GetError())) throw UploadGone(bucket_.Describe(upload.key));
      const auto page = bucket_.Expect("list the parts of", upload.key, std::move(outcome));
      for (const model::Part& part : page.GetParts()) stored[part.GetPartNumber()] = part;
      has_more = page.GetIsTruncated();
      request.SetPartNumberMarker(page.GetNextPartNumberMarker());
    }
    int64_t bytes = 0;
    for (int number = 1; const std::string& tag : tags) {
      if (!stored.contains(number) || Bare(stored[number].GetETag()) != Bare(PartOf(number, tag).GetETag()))
        throw DamagedFile("the upload has no part {} with the tag {}", number, Excerpt(tag));
      bytes += stored[number++].GetSize();
    }
    return bytes;
  }

 private:
  // An upload that was begun with checksums refuses a part that has none.
  bool HasChecksums(const OpenUpload& upload) const {
    const auto request =
        bucket_.NewRequest<model::ListPartsRequest>(upload.key).WithUploadId(upload.id).WithMaxParts(1);
    const auto outcome = bucket_.Retry([&] { return bucket_.client().ListParts(request); });
    return outcome.IsSuccess() && outcome.GetResult().GetChecksumAlgorithm() == model::ChecksumAlgorithm::SHA256;
  }

  Bucket& bucket_;
  bool is_foreign_;
};

std::vector<OpenUpload> ListUploadsAt(Bucket& bucket, const std::string& prefix) {
  std::vector<OpenUpload> uploads;
  auto request = bucket.NewRequest<model::ListMultipartUploadsRequest>();
  if (!prefix.empty()) request.SetPrefix(prefix);
  for (;;) {
    const auto outcome = bucket.Retry([&] { return bucket.client().ListMultipartUploads(request); });
    // Listing uploads is a permission of its own; without it they are left to a lifecycle rule.
    if (!outcome.IsSuccess() && StatusOf(outcome.GetError()) == 403) return uploads;
    if (!outcome.IsSuccess()) bucket.Fail("list the uploads in", "", outcome.GetError());
    const auto& page = outcome.GetResult();
    for (const model::MultipartUpload& upload : page.GetUploads()) {
      if (upload.GetKey().starts_with(bucket.prefix()))
        uploads.push_back({upload.GetKey().substr(bucket.prefix().size()), upload.GetUploadId()});
    }
    if (!page.GetIsTruncated()) return uploads;
    request.SetKeyMarker(page.GetNextKeyMarker());
    if (!bucket.is_directory_bucket()) request.SetUploadIdMarker(page.GetNextUploadIdMarker());
  }
}

}  // namespace

std::unique_ptr<PartUploads> NewPartUploads(Bucket& bucket, bool are_foreign) {
  return std::make_unique<Parts>(bucket, are_foreign);
}

std::vector<OpenUpload> ListUploads(Bucket& bucket) {
  std::vector<OpenUpload> uploads = ListUploadsAt(bucket, bucket.prefix());
  // MinIO takes the prefix for a whole key, and lists everything without one.
  if (uploads.empty() && !bucket.prefix().empty()) uploads = ListUploadsAt(bucket, "");
  return uploads;
}

void AbortUpload(Bucket& bucket, const OpenUpload& upload) {
  auto request = bucket.NewRequest<model::AbortMultipartUploadRequest>(upload.key);
  request.SetUploadId(upload.id);
  const auto is_done = [&] {
    const auto parts = bucket.client().ListParts(
        bucket.NewRequest<model::ListPartsRequest>(upload.key).WithUploadId(upload.id).WithMaxParts(1));
    return !parts.IsSuccess() && IsMissingKey(parts.GetError());
  };
  const auto outcome = bucket.Remove([&] { return bucket.client().AbortMultipartUpload(request); }, is_done);
  if (!outcome.IsSuccess() && !IsMissingKey(outcome.GetError()))
    bucket.Fail("abort the upload of", upload.key, outcome.GetError());
}

}  // namespace lakefeed::s3
