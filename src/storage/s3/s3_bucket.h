#pragma once

// What the S3 store and its uploads share. It has the AWS SDK's heavy headers, so only this folder includes it.

#include <aws/core/utils/stream/PreallocatedStreamBuf.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/RequestPayer.h>
#include <aws/s3/model/ServerSideEncryption.h>

#include <array>
#include <atomic>
#include <bit>

#include "base/checksum.h"
#include "base/text.h"
#include "net/requests.h"
#include "storage/runtime.h"

namespace lakefeed::s3 {

namespace model = Aws::S3::Model;
using Aws::S3::S3Error;

// The HTTP status of a failed request, or a negative number if there was no reply.
int StatusOf(const S3Error& error);
// Whether the store no longer has an upload, or one of its parts.
bool IsGone(const S3Error& error);
bool IsTransient(const S3Error& error);
bool IsMissingKey(const S3Error& error);
// The transient failure that stands for a reply which claims success and does not prove it.
S3Error Unproven();

// The SDK takes any 200 for success, so a result must hold what only S3 can have put there.
inline bool Proves(const model::ListObjectsV2Result& page) { return !page.GetName().empty(); }
inline bool Proves(const model::ListMultipartUploadsResult& page) { return !page.GetBucket().empty(); }
inline bool Proves(const model::ListPartsResult& page) { return !page.GetUploadId().empty(); }
inline bool Proves(const model::CreateMultipartUploadResult& begun) { return !begun.GetUploadId().empty(); }
inline bool Proves(const model::CopyObjectResult& copy) { return !copy.GetCopyObjectResultDetails().GetETag().empty(); }
inline bool Proves(const model::UploadPartCopyResult& copy) { return !copy.GetCopyPartResult().GetETag().empty(); }
template <typename Result>
bool Proves(const Result& result) {
  if constexpr (requires { result.GetETag(); }) return !result.GetETag().empty();
  return true;  // Remove judges it
}

// Turns a success that is not proven into a failure.
template <typename Outcome>
Outcome Judged(Outcome outcome) {
  return outcome.IsSuccess() && !Proves(outcome.GetResult()) ? Outcome(Unproven()) : std::move(outcome);
}

// A gateway's own 404 does not say that the key is missing. Only a reply to HEAD has no body to tell them apart.
model::GetObjectOutcome Judged(model::GetObjectOutcome outcome);

// An ETag without its quotes.
std::string Bare(std::string tag);
ObjectInfo InfoOf(std::string key, int64_t size, const Aws::Utils::DateTime& modified, const std::string& tag);

// The SDK reads and writes the caller's memory through this, without a copy.
class MemoryStream final : public Aws::IOStream {
 public:
  MemoryStream(const char* data, size_t size)
      : Aws::IOStream(&bytes_), bytes_(reinterpret_cast<unsigned char*>(const_cast<char*>(data)), size) {}

 private:
  Aws::Utils::Stream::PreallocatedStreamBuf bytes_;
};

template <typename Request>
void SetBody(Request& request, std::string_view bytes) {
  request.SetBody(std::make_shared<MemoryStream>(bytes.data(), bytes.size()));
  request.SetContentLength(std::ssize(bytes));
  request.SetContentType("application/octet-stream");
}

// Makes and sends the requests for the keys below one place in a bucket, with retries, and turns their failures into
// Errors. Thread-safe.
class Bucket {
 public:
  // `runtime` must outlive it. Throws kConfig if there are no credentials.
  Bucket(Location root, StorageOptions options, const Runtime& runtime);

  const Location& root() const { return root_; }
  // What stands before every key: empty, or ending in '/'.
  const std::string& prefix() const { return prefix_; }
  const StorageOptions& options() const { return options_; }
  Aws::S3::S3Client& client() const { return *client_; }
  std::string Describe(std::string_view key) const { return root_.Child(key).ToString(); }
  // A directory bucket's listings start at no name and have no order, and its tags are no checksums.
  bool is_directory_bucket() const { return root_.bucket().ends_with("--x-s3"); }
  // A tag as this store takes it in If-Match.
  std::string AsCondition(const std::string& tag) const { return takes_bare_tags_ ? Bare(tag) : tag; }

  std::optional<ObjectInfo> Stat(std::string_view key) const;

  template <typename Request>
  Request NewRequest() const {
    Request request;
    request.SetBucket(root_.bucket());
    if (options_.requester_pays) request.SetRequestPayer(model::RequestPayer::requester);
    return request;
  }

  template <typename Request>
  Request NewRequest(std::string_view key) const {
    auto request = NewRequest<Request>();
    request.SetKey(prefix_ + std::string(key));
    if constexpr (requires { request.SetSSECustomerKey(""); }) {
      if (!options_.customer_key.empty()) {
        request.SetSSECustomerAlgorithm("AES256");
        request.SetSSECustomerKey(options_.customer_key);
        request.SetSSECustomerKeyMD5(
            Base64Encode(std::string_view(Md5::Of(Base64Decode(options_.customer_key).value_or("")))));
      }
    }
    return request;
  }

  // Content-MD5 is the one checksum that all of S3's look-alikes verify, and Object Lock asks for one. Directory
  // buckets take only the newer ones.
  template <typename Request>
  void SetChecksum(Request& request, std::string_view bytes) const {
    if (!is_directory_bucket()) return request.SetContentMD5(Base64Encode(std::string_view(Md5::Of(bytes))));
    const auto crc = std::bit_cast<std::array<char, 4>>(std::byteswap(Crc32(bytes)));
    request.SetAdditionalCustomHeaderValue("x-amz-checksum-crc32", Base64Encode(std::string_view(crc)));
  }

  template <typename Request>
  void SetEncryption(Request& request) const {
    if (options_.sse.empty() && options_.kms_key_id.empty()) return;
    request.SetServerSideEncryption(model::ServerSideEncryptionMapper::GetServerSideEncryptionForName(
        options_.sse.empty() ? "aws:kms" : options_.sse));
    if (!options_.kms_key_id.empty()) request.SetSSEKMSKeyId(options_.kms_key_id);
  }

  // Sends a request until it succeeds, fails for good, or has had its retries.
  template <typename Send>
  std::invoke_result_t<Send> Persist(const Send& send) const {
    for (Retries retries(runtime_);;) {
      auto outcome = send();
      if (outcome.IsSuccess() || !IsTransient(outcome.GetError()) || !retries.Wait()) return outcome;
    }
  }

  // As Persist, but also sends it again until a reply proves success.
  template <typename Send>
  std::invoke_result_t<Send> Retry(const Send& send) const {
    return Persist([&] { return Judged(send()); });
  }

  // Gives the result of a request, or throws its failure.
  template <typename Result>
  Result Expect(std::string_view action, std::string_view key, Aws::Utils::Outcome<Result, S3Error> outcome) const {
    if (!outcome.IsSuccess()) Fail(action, key, outcome.GetError());
    return outcome.GetResultWithOwnership();
  }

  // Sends a request that holds only for one version, whose tag `send` takes. Ceph refuses a tag in quotes, and R2 one
  // without, so a refusal counts only if the object has indeed changed.
  template <typename Send>
  std::invoke_result_t<Send, std::string> IfStill(const ObjectInfo& object, const Send& send) {
    const auto is_refused = [&](const auto& outcome) {
      if (outcome.IsSuccess() || (StatusOf(outcome.GetError()) != 412 && StatusOf(outcome.GetError()) != 400))
        return false;
      const auto now = Stat(object.key);
      return now && now->version == object.version;
    };
    const bool is_bare = takes_bare_tags_;
    auto outcome = Retry([&] { return send(is_bare ? Bare(object.version) : object.version); });
    if (!is_refused(outcome)) return outcome;
    auto other = Retry([&] { return send(is_bare ? object.version : Bare(object.version)); });
    if (other.IsSuccess()) takes_bare_tags_ = !is_bare;
    if (!is_refused(other)) return other;
    if (StatusOf(outcome.GetError()) != 412) return outcome;
    throw Error(ErrorKind::kConfig,
                "the store refuses the condition If-Match on {}, although that is unchanged; use a store or a version "
                "of it that supports conditional requests",
                Describe(object.key));
  }

  // Sends a request whose reply has no body. Unless the store has given that an id, `is_done` must show the success.
  template <typename Send>
  std::invoke_result_t<Send> Remove(const Send& send, const std::function<bool()>& is_done) const {
    return Retry([&]() -> std::invoke_result_t<Send> {
      auto outcome = send();
      if (outcome.IsSuccess() && outcome.GetResult().GetRequestId().empty() && !is_done()) return Unproven();
      return outcome;
    });
  }

  // Throws kUnavailable if the failure is transient, and otherwise kConfig.
  [[noreturn]] void Fail(std::string_view action, std::string_view key, const S3Error& error) const;

 private:
  const Location root_;
  const std::string prefix_;
  const StorageOptions options_;
  const Runtime& runtime_;
  const std::shared_ptr<Aws::S3::S3Client> client_;
  std::atomic<bool> takes_bare_tags_ = false;  // and no quoted ones, in If-Match
};

}  // namespace lakefeed::s3
