#include "storage/s3/s3_store.h"

#include <aws/core/utils/HashingUtils.h>
#include <aws/core/utils/stream/PreallocatedStreamBuf.h>
#include <aws/core/utils/xml/XmlSerializer.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CopyObjectRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>
#include <aws/s3/model/ListMultipartUploadsRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>
#include <aws/s3/model/ListPartsRequest.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartCopyRequest.h>
#include <aws/s3/model/UploadPartRequest.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <map>

#include "base/checksum.h"
#include "base/text.h"
#include "storage/multipart_upload.h"
#include "storage/requests.h"
#include "storage/s3/s3_client.h"

namespace lakefeed {
namespace {

namespace s3 = Aws::S3::Model;
using Aws::S3::S3Error;

// One request copies at most 5 GiB. Smaller ones run side by side, and each is answered in time.
constexpr int64_t kCopyPartBytes = 128 * kMiB;

int StatusOf(const S3Error& error) { return static_cast<int>(error.GetResponseCode()); }

bool IsGone(const S3Error& error) {
  return error.GetExceptionName() == "NoSuchUpload" || error.GetExceptionName() == "InvalidPart";
}

bool IsTransient(const S3Error& error) {
  const int status = StatusOf(error);
  const auto type = static_cast<Aws::Client::CoreErrors>(error.GetErrorType());
  using enum Aws::Client::CoreErrors;
  const bool was_never_sent = type == VALIDATION || type == MISSING_PARAMETER || type == ENDPOINT_RESOLUTION_FAILURE;
  if (IsGone(error) || status == 501 || was_never_sent) return false;
  // Below 300: no reply, a reply cut short, or an error in the body of a 200. The SDK itself knows the names of
  // throttling, and says when it has set its signatures to the server's clock.
  return status < 300 || status == 408 || status == 409 || status == 429 || status >= 500 || error.ShouldRetry() ||
         error.GetExceptionName() == "RequestTimeout" || error.GetExceptionName() == "BadDigest";
}

bool IsDenied(const S3Error& error) {
  // A reply to HEAD has no body to name its error.
  const std::string& name = error.GetExceptionName();
  return StatusOf(error) == 401 || StatusOf(error) == 403 ||
         (StatusOf(error) == 400 &&
          (name.empty() || name == "ExpiredToken" || name == "TokenRefreshRequired" || name == "InvalidToken"));
}

bool IsMissingKey(const S3Error& error) { return StatusOf(error) == 404 && error.GetExceptionName() != "NoSuchBucket"; }

// The SDK takes any 200 for success, so a result must hold what only S3 can have put there.
bool Proves(const s3::ListObjectsV2Result& page) { return !page.GetName().empty(); }
bool Proves(const s3::ListMultipartUploadsResult& page) { return !page.GetBucket().empty(); }
bool Proves(const s3::ListPartsResult& page) { return !page.GetUploadId().empty(); }
bool Proves(const s3::CreateMultipartUploadResult& begun) { return !begun.GetUploadId().empty(); }
bool Proves(const s3::CopyObjectResult& copy) { return !copy.GetCopyObjectResultDetails().GetETag().empty(); }
bool Proves(const s3::UploadPartCopyResult& copy) { return !copy.GetCopyPartResult().GetETag().empty(); }
template <typename Result>
bool Proves(const Result& result) {
  if constexpr (requires { result.GetETag(); }) return !result.GetETag().empty();
  return true;  // Remove judges it
}

S3Error Unproven() {
  S3Error error(Aws::Client::AWSError(Aws::Client::CoreErrors::UNKNOWN, "", kUnprovenReply, true));
  error.SetResponseCode(Aws::Http::HttpResponseCode::OK);
  return error;
}

template <typename Outcome>
Outcome Judged(Outcome outcome) {
  return outcome.IsSuccess() && !Proves(outcome.GetResult()) ? Outcome(Unproven()) : std::move(outcome);
}

// A gateway's own 404 does not say that the key is missing. Only a reply to HEAD has no body to tell them apart.
s3::GetObjectOutcome Judged(s3::GetObjectOutcome outcome) {
  const bool is_proven = outcome.IsSuccess()
                             ? Proves(outcome.GetResult())
                             : StatusOf(outcome.GetError()) != 404 || !outcome.GetError().GetExceptionName().empty();
  return is_proven ? std::move(outcome) : s3::GetObjectOutcome(Unproven());
}

std::string Bare(std::string tag) {
  std::erase(tag, '"');
  return tag;
}

// A tag is an ETag, or for an upload with checksums an XML element that holds both.
s3::CompletedPart PartOf(int number, const std::string& tag) {
  auto part = s3::CompletedPart().WithPartNumber(number).WithETag(tag);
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

ObjectInfo InfoOf(std::string key, int64_t size, const Aws::Utils::DateTime& modified, const std::string& tag) {
  // Every put makes a new object. Only a listing gives its time more finely than to the second.
  ObjectInfo object{std::move(key), size, modified.Millis(), tag, Hash64(tag) + modified.Millis() / 1000};
  // The tag of an object that came in parts ends in their count.
  if (tag.size() == 34) object.md5 = Md5::FromBytes(HexDecode(std::string_view(tag).substr(1, 32)).value_or(""));
  return object;
}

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

class S3Store final : public ObjectStore {
 public:
  S3Store(Location root, StorageOptions options, const Runtime& runtime)
      : root_(std::move(root)),
        prefix_(root_.path().empty() ? "" : root_.path() + "/"),
        options_(std::move(options)),
        runtime_(runtime),
        client_(ConnectToS3(options_)) {}

  const Location& root() const override { return root_; }

  void List(const ListOptions& options, const std::function<void(ObjectInfo)>& visit) override {
    auto request = NewRequest<s3::ListObjectsV2Request>();
    request.SetPrefix(prefix_ + options.folder);
    request.SetEncodingType(s3::EncodingType::url);
    if (options.start_after > options.folder && !is_directory_bucket())
      request.SetStartAfter(prefix_ + options.start_after);
    if (options.on_folder) request.SetDelimiter("/");
    for (;;) {
      const auto page = Expect("list", options.folder, Retry([&] { return client_->ListObjectsV2(request); }));
      const auto key_of = [&](std::string listed) {
        if (page.GetEncodingType() == s3::EncodingType::url) {
          std::ranges::replace(listed, '+', ' ');
          listed = PercentDecode(listed);
        }
        if (!listed.starts_with(request.GetPrefix())) Fail("list", options.folder, Unproven());
        return listed.substr(prefix_.size());
      };
      for (const s3::Object& object : page.GetContents()) {
        std::string key = key_of(object.GetKey());
        if (key.empty() || key.ends_with('/')) continue;  // a console's folder marker
        if (key <= options.start_after) continue;
        visit(InfoOf(std::move(key), object.GetSize(), object.GetLastModified(), object.GetETag()));
      }
      for (const s3::CommonPrefix& folder : page.GetCommonPrefixes()) options.on_folder(key_of(folder.GetPrefix()));
      if (!page.GetIsTruncated()) return;
      if (page.GetNextContinuationToken().empty()) {
        throw Error(ErrorKind::kUnavailable, "cannot list {}: the store gives only a part, and no way to go on",
                    Describe(options.folder));
      }
      request.SetContinuationToken(page.GetNextContinuationToken());
    }
  }

  std::optional<ObjectInfo> Stat(std::string_view key) override {
    const auto request = NewRequest<s3::HeadObjectRequest>(key);
    auto outcome = Retry([&] { return client_->HeadObject(request); });
    if (!outcome.IsSuccess() && IsMissingKey(outcome.GetError())) return std::nullopt;
    const auto head = Expect("read", key, std::move(outcome));
    ObjectInfo object = InfoOf(std::string(key), head.GetContentLength(), head.GetLastModified(), head.GetETag());
    if (!HasMd5ForTag(head)) object.md5.reset();
    return object;
  }

  std::optional<std::string> Get(std::string_view key) override {
    // The reply to a range says how long the object is.
    const auto request = NewRequest<s3::GetObjectRequest>(key).WithRange("bytes=0-");
    std::string bytes;
    auto outcome = Retry([&]() -> s3::GetObjectOutcome {
      auto reply = Judged(client_->GetObject(request));
      if (!reply.IsSuccess()) return reply;
      bytes.assign(std::istreambuf_iterator<char>(reply.GetResult().GetBody()), {});
      if (!IsWhole(key, reply.GetResult(), bytes)) return Unproven();
      return reply;
    });
    if (!outcome.IsSuccess() && IsMissingKey(outcome.GetError())) return std::nullopt;
    if (!outcome.IsSuccess() && StatusOf(outcome.GetError()) == 416) return "";
    Expect("read", key, std::move(outcome));
    return bytes;
  }

  std::unique_ptr<ObjectReader> Open(const ObjectInfo& object) override {
    // The SDK drops empty parts of a key. Its option to keep them spoils the signatures of other requests.
    if ((prefix_ + object.key).contains("//") || object.key.starts_with('/')) {
      throw DamagedFile("its key holds two slashes in a row, which lakefeed cannot ask for; copy it to another key");
    }

    return std::make_unique<Reader>(*this, object);
  }

  void Put(std::string_view key, std::string_view bytes) override {
    Expect("write", key, Retry([&] { return client_->PutObject(NewPut(key, bytes)); }));
  }

  PutOutcome PutIfAbsent(std::string_view key, std::string_view bytes) override {
    // A reply that proves nothing is not tried again: the caller finds out what has become of the key.
    auto outcome = Judged(Persist([&] { return client_->PutObject(NewPut(key, bytes).WithIfNoneMatch("*")); }));
    if (outcome.IsSuccess()) return PutOutcome::kCreated;
    const S3Error& error = outcome.GetError();
    if (StatusOf(error) == 412) return PutOutcome::kTaken;
    if (IsTransient(error)) return PutOutcome::kUnknown;
    Fail(StatusOf(error) == 501 ? "create-if-absent (If-None-Match: *), which commits need, at" : "write", key, error);
  }

  PutOutcome PutIfUnchanged(const ObjectInfo& listed, std::string_view bytes) override {
    // MinIO ignores If-Match where there is no object.
    if (!Stat(listed.key)) return PutOutcome::kTaken;
    auto outcome = IfStill(
        listed, [&](const std::string& tag) { return client_->PutObject(NewPut(listed.key, bytes).WithIfMatch(tag)); });
    if (outcome.IsSuccess()) return PutOutcome::kCreated;
    const S3Error& error = outcome.GetError();
    if (StatusOf(error) == 412 || IsMissingKey(error)) return PutOutcome::kTaken;
    if (IsTransient(error)) return PutOutcome::kUnknown;
    Fail(StatusOf(error) == 501 ? "replace-if-unchanged (If-Match) at" : "write", listed.key, error);
  }

  std::unique_ptr<Upload> StartUpload(std::string_view key) override {
    return StartMultipartUpload(*this, parts_, key);
  }

  bool CopyFrom(ObjectStore& from, const ObjectInfo& object, std::string_view key) override {
    auto* const source = dynamic_cast<S3Store*>(&from);
    if (source == nullptr || !options_.GivesSameAccessAs(source->options_)) return false;
    if (!options_.customer_key.empty() || !source->options_.customer_key.empty()) return false;
    const std::string name = source->prefix_ + object.key;
    // The SDK escapes the name as a path, and drops its empty parts.
    if (name.contains("//") || name.starts_with('/')) return false;
    const auto copy = [&](auto& request, const auto& send) {
      request.SetCopySource(fmt::format("{}/{}", source->root_.bucket(), name));
      auto outcome = source->IfStill(object, [&](const std::string& tag) {
        request.SetCopySourceIfMatch(tag);
        return send();
      });
      if (!outcome.IsSuccess() && !IsGone(outcome.GetError()) &&
          (IsMissingKey(outcome.GetError()) || StatusOf(outcome.GetError()) == 412))
        throw ObjectChanged(from.Describe(object.key), IsMissingKey(outcome.GetError()));
      return outcome;
    };
    if (object.size <= kCopyPartBytes) {
      auto request = NewRequest<s3::CopyObjectRequest>(key);
      SetEncryption(request);
      const auto outcome = copy(request, [&] { return client_->CopyObject(request); });
      if (outcome.IsSuccess()) return true;
      if (!IsTransient(outcome.GetError())) return false;
      Fail("copy to", key, outcome.GetError());
    }
    const int64_t part_bytes = std::max(kCopyPartBytes, object.size / parts_.limits().parts_max + 1);
    std::vector<std::string> tags((object.size + part_bytes - 1) / part_bytes);
    const OpenUpload upload{std::string(key), parts_.Begin(key)};
    try {
      ParallelFor(tags.size(), kRequestConcurrency, [&](size_t i) {
        const int64_t begin = static_cast<int64_t>(i) * part_bytes;
        auto request = NewRequest<s3::UploadPartCopyRequest>(key);
        request.SetUploadId(upload.id);
        request.SetPartNumber(static_cast<int>(i) + 1);
        request.SetCopySourceRange(fmt::format("bytes={}-{}", begin, std::min(begin + part_bytes, object.size) - 1));
        const auto send = [&] { return client_->UploadPartCopy(request); };
        tags[i] = Expect("copy to", key, copy(request, send)).GetCopyPartResult().GetETag();
      });
      parts_.Complete(upload, tags, object.size);
    } catch (const Error& error) {
      AbortUpload(upload);
      if (error.kind() == ErrorKind::kUnavailable) throw;
      return false;
    }
    return true;
  }

  void Delete(std::string_view key) override {
    const auto outcome = SendDelete(key, "");
    if (!outcome.IsSuccess() && !IsMissingKey(outcome.GetError())) Fail("delete", key, outcome.GetError());
  }

  // Some stores ignore the condition, and some refuse it.
  void DeleteIfUnchanged(const ObjectInfo& listed) override {
    if (const auto now = Stat(listed.key); !now || !now->IsSameAs(listed)) return;
    if (!SendDelete(listed.key, listed.version).IsSuccess()) ObjectStore::DeleteIfUnchanged(listed);
  }

  PartUploads& parts() override { return parts_; }
  PartUploads& foreign_parts() override { return foreign_parts_; }

  std::vector<OpenUpload> ListUploads() override {
    std::vector<OpenUpload> uploads = ListUploadsAt(prefix_);
    // MinIO takes the prefix for a whole key, and lists everything without one.
    if (uploads.empty() && !prefix_.empty()) uploads = ListUploadsAt("");
    return uploads;
  }

  void AbortUpload(const OpenUpload& upload) override {
    auto request = NewRequest<s3::AbortMultipartUploadRequest>(upload.key);
    request.SetUploadId(upload.id);
    const auto is_done = [&] {
      const auto parts =
          client_->ListParts(NewRequest<s3::ListPartsRequest>(upload.key).WithUploadId(upload.id).WithMaxParts(1));
      return !parts.IsSuccess() && IsMissingKey(parts.GetError());
    };
    const auto outcome = Remove([&] { return client_->AbortMultipartUpload(request); }, is_done);
    if (!outcome.IsSuccess() && !IsMissingKey(outcome.GetError()))
      Fail("abort the upload of", upload.key, outcome.GetError());
  }

 private:
  class Reader final : public ObjectReader {
   public:
    Reader(S3Store& store, ObjectInfo object) : store_(store), object_(std::move(object)) {}

    void ReadAt(int64_t offset, std::span<char> out) override {
      if (out.empty()) return;
      auto request = store_.NewRequest<s3::GetObjectRequest>(object_.key);
      request.SetRange(fmt::format("bytes={}-{}", offset, offset + std::ssize(out) - 1));
      // An error's body lands in the same stream, and may not fit a short range.
      const bool in_place = std::ssize(out) >= 16 * kKiB;
      if (in_place) {
        request.SetResponseStreamFactory([out] { return Aws::New<MemoryStream>("lakefeed", out.data(), out.size()); });
      }
      auto outcome = store_.IfStill(object_, [&](const std::string& tag) -> s3::GetObjectOutcome {
        auto reply = store_.client_->GetObject(request.WithIfMatch(tag));
        if (reply.IsSuccess() && reply.GetResult().GetContentLength() != std::ssize(out)) return Unproven();
        return reply;
      });
      const int status = outcome.IsSuccess() ? 200 : StatusOf(outcome.GetError());
      if (status == 404 || status == 412 || status == 416)
        throw ObjectChanged(store_.Describe(object_.key), status == 404);
      const auto range = store_.Expect("read", object_.key, std::move(outcome));
      if (!in_place) range.GetBody().read(out.data(), std::ssize(out));
    }

   private:
    S3Store& store_;
    ObjectInfo object_;
  };

  class Parts final : public PartUploads {
   public:
    Parts(S3Store& store, bool is_foreign) : store_(store), is_foreign_(is_foreign) {}

    PartLimits limits() const override {
      return {.part_bytes_min = 5 * kMiB, .part_bytes_max = 5 * kGiB, .parts_max = 10'000, .wants_equal_parts = true};
    }

    std::string Begin(std::string_view key) override {
      auto request = store_.NewRequest<s3::CreateMultipartUploadRequest>(key);
      store_.SetEncryption(request);
      return store_.Expect("write", key, store_.Retry([&] { return store_.client_->CreateMultipartUpload(request); }))
          .GetUploadId();
    }

    std::string PutPart(const OpenUpload& upload, int number, std::string_view bytes) override {
      std::string checksum;
      if (is_foreign_ && HasChecksums(upload)) {
        MemoryStream stream(bytes.data(), bytes.size());
        checksum = Aws::Utils::HashingUtils::Base64Encode(Aws::Utils::HashingUtils::CalculateSHA256(stream));
      }
      auto outcome = store_.Retry([&] {
        auto request = store_.NewRequest<s3::UploadPartRequest>(upload.key);
        request.SetUploadId(upload.id);
        request.SetPartNumber(number);
        checksum.empty() ? store_.SetChecksum(request, bytes)
                         : request.SetAdditionalCustomHeaderValue("x-amz-checksum-sha256", checksum);
        SetBody(request, bytes);
        return store_.client_->UploadPart(request);
      });
      if (!outcome.IsSuccess() && IsGone(outcome.GetError())) throw UploadGone(store_.Describe(upload.key));
      std::string tag = store_.Expect("write", upload.key, std::move(outcome)).GetETag();
      if (checksum.empty()) return tag;
      return fmt::format("<PartMetadata><e_tag>{}</e_tag><checksum_sha256>{}</checksum_sha256></PartMetadata>", tag,
                         checksum);
    }

    void Complete(const OpenUpload& upload, const std::vector<std::string>& tags, int64_t size) override {
      s3::CompletedMultipartUpload parts;
      int number = 0;
      for (const std::string& tag : tags) parts.AddParts(PartOf(++number, tag));
      auto request = store_.NewRequest<s3::CompleteMultipartUploadRequest>(upload.key);
      request.SetUploadId(upload.id);
      request.SetMultipartUpload(std::move(parts));
      const auto outcome = store_.Retry([&] { return store_.client_->CompleteMultipartUpload(request); });
      if (outcome.IsSuccess()) return;
      // A retry after a lost reply finds the upload gone and the object there.
      if (const auto object = store_.Stat(upload.key); object && object->size == size) return;
      if (IsGone(outcome.GetError())) throw UploadGone(store_.Describe(upload.key));
      store_.Fail("write", upload.key, outcome.GetError());
    }

    std::optional<int64_t> Measure(const OpenUpload& upload, const std::vector<std::string>& tags) override {
      std::map<int, s3::Part> stored;
      auto request = store_.NewRequest<s3::ListPartsRequest>(upload.key).WithUploadId(upload.id);
      for (bool has_more = true; has_more;) {
        auto outcome = store_.Retry([&] { return store_.client_->ListParts(request); });
        if (!outcome.IsSuccess() && StatusOf(outcome.GetError()) == 403) return std::nullopt;
        if (!outcome.IsSuccess() && IsGone(outcome.GetError())) throw UploadGone(store_.Describe(upload.key));
        const auto page = store_.Expect("list the parts of", upload.key, std::move(outcome));
        for (const s3::Part& part : page.GetParts()) stored[part.GetPartNumber()] = part;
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
      const auto request = store_.NewRequest<s3::ListPartsRequest>(upload.key).WithUploadId(upload.id).WithMaxParts(1);
      const auto outcome = store_.Retry([&] { return store_.client_->ListParts(request); });
      return outcome.IsSuccess() && outcome.GetResult().GetChecksumAlgorithm() == s3::ChecksumAlgorithm::SHA256;
    }

    S3Store& store_;
    bool is_foreign_;
  };

  // Its listings start at no name and have no order, and its tags are no checksums.
  bool is_directory_bucket() const { return root_.bucket().ends_with("--x-s3"); }

  template <typename Request>
  Request NewRequest() const {
    Request request;
    request.SetBucket(root_.bucket());
    if (options_.requester_pays) request.SetRequestPayer(s3::RequestPayer::requester);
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

  s3::PutObjectRequest NewPut(std::string_view key, std::string_view bytes) const {
    auto request = NewRequest<s3::PutObjectRequest>(key);
    SetBody(request, bytes);
    SetChecksum(request, bytes);
    SetEncryption(request);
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

  template <typename Result>
  bool HasMd5ForTag(const Result& object) const {
    const s3::ServerSideEncryption encryption = object.GetServerSideEncryption();
    return !is_directory_bucket() && options_.customer_key.empty() &&
           (encryption == s3::ServerSideEncryption::NOT_SET || encryption == s3::ServerSideEncryption::AES256);
  }

  bool IsWhole(std::string_view key, const s3::GetObjectResult& reply, std::string_view bytes) {
    if (!reply.GetContentRange().empty()) return reply.GetContentRange().ends_with(fmt::format("/{}", bytes.size()));
    const auto object = Stat(key);
    return object && object->size == std::ssize(bytes);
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

  s3::DeleteObjectOutcome SendDelete(std::string_view key, const std::string& tag) {
    auto request = NewRequest<s3::DeleteObjectRequest>(key);
    if (!tag.empty()) request.SetIfMatch(takes_bare_tags_ ? Bare(tag) : tag);
    return Remove([&] { return client_->DeleteObject(request); }, [&] { return !Stat(key); });
  }

  template <typename Request>
  void SetEncryption(Request& request) const {
    if (options_.sse.empty() && options_.kms_key_id.empty()) return;
    request.SetServerSideEncryption(s3::ServerSideEncryptionMapper::GetServerSideEncryptionForName(
        options_.sse.empty() ? "aws:kms" : options_.sse));
    if (!options_.kms_key_id.empty()) request.SetSSEKMSKeyId(options_.kms_key_id);
  }

  std::vector<OpenUpload> ListUploadsAt(const std::string& prefix) {
    std::vector<OpenUpload> uploads;
    auto request = NewRequest<s3::ListMultipartUploadsRequest>();
    if (!prefix.empty()) request.SetPrefix(prefix);
    for (;;) {
      const auto outcome = Retry([&] { return client_->ListMultipartUploads(request); });
      // Listing uploads is a permission of its own; without it they are left to a lifecycle rule.
      if (!outcome.IsSuccess() && StatusOf(outcome.GetError()) == 403) return uploads;
      if (!outcome.IsSuccess()) Fail("list the uploads in", "", outcome.GetError());
      const auto& page = outcome.GetResult();
      for (const s3::MultipartUpload& upload : page.GetUploads()) {
        if (upload.GetKey().starts_with(prefix_))
          uploads.push_back({upload.GetKey().substr(prefix_.size()), upload.GetUploadId()});
      }
      if (!page.GetIsTruncated()) return uploads;
      request.SetKeyMarker(page.GetNextKeyMarker());
      if (!is_directory_bucket()) request.SetUploadIdMarker(page.GetNextUploadIdMarker());
    }
  }

  // Sends a request until it succeeds, fails for good, or has had its retries.
  template <typename Send>
  std::invoke_result_t<Send> Persist(const Send& send) const {
    for (Retries retries(runtime_);;) {
      auto outcome = send();
      if (outcome.IsSuccess() || !IsTransient(outcome.GetError()) || !retries.Wait()) return outcome;
    }
  }

  // The same until a reply proves success.
  template <typename Send>
  std::invoke_result_t<Send> Retry(const Send& send) const {
    return Persist([&] { return Judged(send()); });
  }

  template <typename Result>
  Result Expect(std::string_view action, std::string_view key, Aws::Utils::Outcome<Result, S3Error> outcome) const {
    if (!outcome.IsSuccess()) Fail(action, key, outcome.GetError());
    return outcome.GetResultWithOwnership();
  }

  [[noreturn]] void Fail(std::string_view action, std::string_view key, const S3Error& error) const {
    ThrowIfUntrusted(action, Describe(key), error.GetMessage());
    if (error.GetExceptionName() == "InvalidObjectState") throw ObjectArchived(Describe(key));
    const int status = StatusOf(error);
    const bool is_transient = IsTransient(error) || IsGone(error);
    std::string advice = is_transient ? AdviceToWait(status > 0) : "check the path and the storage keys";
    if (IsDenied(error)) advice = "check the credentials and their permissions";
    if (const auto region = error.GetResponseHeaders().find("x-amz-bucket-region");
        (status == 301 || status == 400) && region != error.GetResponseHeaders().end()) {
      advice = fmt::format("set the storage key region to {}", region->second);
    }
    const std::string reply = status < 0 ? "no reply" : fmt::format("HTTP {} {}", status, error.GetExceptionName());
    const Error failure(is_transient ? ErrorKind::kUnavailable : ErrorKind::kConfig, "cannot {} {}: {} ({}); {}",
                        action, Describe(key), Trim(reply), error.GetMessage(), advice);
    if (!is_transient && IsDenied(error) && !HasFixedCredentials(options_)) throw CredentialsLapsed(failure);
    throw Error(failure);
  }

  Location root_;
  std::string prefix_;
  StorageOptions options_;
  const Runtime& runtime_;
  std::shared_ptr<Aws::S3::S3Client> client_;
  std::atomic<bool> takes_bare_tags_ = false;  // and no quoted ones, in If-Match
  Parts parts_{*this, false};
  Parts foreign_parts_{*this, true};
};

}  // namespace

std::shared_ptr<ObjectStore> OpenS3Store(const Location& root, const StorageOptions& options, const Runtime& runtime) {
  return std::make_shared<S3Store>(root, options, runtime);
}

}  // namespace lakefeed
