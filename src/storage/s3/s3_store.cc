#include "storage/s3/s3_store.h"

#include <aws/s3/model/CopyObjectRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartCopyRequest.h>

#include <algorithm>

#include "storage/multipart_upload.h"
#include "storage/s3/s3_bucket.h"
#include "storage/s3/s3_uploads.h"

namespace lakefeed::s3 {
namespace {

// One request copies at most 5 GiB. Smaller ones run side by side, and each is answered in time.
constexpr int64_t kCopyPartBytes = 128 * kMiB;

class Reader final : public ObjectReader {
 public:
  Reader(Bucket& bucket, ObjectInfo object) : bucket_(bucket), object_(std::move(object)) {}

  void ReadAt(int64_t offset, std::span<char> out) override {
    if (out.empty()) return;
    auto request = bucket_.NewRequest<model::GetObjectRequest>(object_.key);
    request.SetRange(fmt::format("bytes={}-{}", offset, offset + std::ssize(out) - 1));
    // An error's body lands in the same stream, and may not fit a short range.
    const bool in_place = std::ssize(out) >= 16 * kKiB;
    if (in_place) {
      request.SetResponseStreamFactory([out] { return Aws::New<MemoryStream>("lakefeed", out.data(), out.size()); });
    }
    auto outcome = bucket_.IfStill(object_, [&](const std::string& tag) -> model::GetObjectOutcome {
      auto reply = bucket_.client().GetObject(request.WithIfMatch(tag));
      if (reply.IsSuccess() && reply.GetResult().GetContentLength() != std::ssize(out)) return Unproven();
      return reply;
    });
    const int status = outcome.IsSuccess() ? 200 : StatusOf(outcome.GetError());
    if (status == 404 || status == 412 || status == 416)
      throw ObjectChanged(bucket_.Describe(object_.key), status == 404);
    const auto range = bucket_.Expect("read", object_.key, std::move(outcome));
    if (!in_place) range.GetBody().read(out.data(), std::ssize(out));
  }

 private:
  Bucket& bucket_;
  ObjectInfo object_;
};

class S3Store final : public ObjectStore {
 public:
  S3Store(Location root, StorageOptions options, const Runtime& runtime)
      : bucket_(std::move(root), std::move(options), runtime) {}

  const Location& root() const override { return bucket_.root(); }

  void List(const ListOptions& options, const std::function<void(ObjectInfo)>& visit) override {
    auto request = bucket_.NewRequest<model::ListObjectsV2Request>();
    request.SetPrefix(bucket_.prefix() + options.folder);
    request.SetEncodingType(model::EncodingType::url);
    if (options.start_after > options.folder && !bucket_.is_directory_bucket())
      request.SetStartAfter(bucket_.prefix() + options.start_after);
    if (options.on_folder) request.SetDelimiter("/");
    for (;;) {
      const auto page = bucket_.Expect("list", options.folder,
                                       bucket_.Retry([&] { return bucket_.client().ListObjectsV2(request); }));
      const auto key_of = [&](std::string listed) {
        if (page.GetEncodingType() == model::EncodingType::url) {
          std::ranges::replace(listed, '+', ' ');
          listed = PercentDecode(listed);
        }
        if (!listed.starts_with(request.GetPrefix())) bucket_.Fail("list", options.folder, Unproven());
        return listed.substr(bucket_.prefix().size());
      };
      for (const model::Object& object : page.GetContents()) {
        std::string key = key_of(object.GetKey());
        if (key.empty() || key.ends_with('/')) continue;  // a console's folder marker
        if (key <= options.start_after) continue;
        visit(InfoOf(std::move(key), object.GetSize(), object.GetLastModified(), object.GetETag()));
      }
      for (const model::CommonPrefix& folder : page.GetCommonPrefixes()) options.on_folder(key_of(folder.GetPrefix()));
      if (!page.GetIsTruncated()) return;
      if (page.GetNextContinuationToken().empty()) {
        throw Error(ErrorKind::kUnavailable, "cannot list {}: the store gives only a part, and no way to go on",
                    Describe(options.folder));
      }
      request.SetContinuationToken(page.GetNextContinuationToken());
    }
  }

  std::optional<ObjectInfo> Stat(std::string_view key) override { return bucket_.Stat(key); }

  std::optional<std::string> Get(std::string_view key) override {
    // The reply to a range says how long the object is.
    const auto request = bucket_.NewRequest<model::GetObjectRequest>(key).WithRange("bytes=0-");
    std::string bytes;
    auto outcome = bucket_.Retry([&]() -> model::GetObjectOutcome {
      auto reply = Judged(bucket_.client().GetObject(request));
      if (!reply.IsSuccess()) return reply;
      bytes.assign(std::istreambuf_iterator<char>(reply.GetResult().GetBody()), {});
      if (!IsWhole(key, reply.GetResult(), bytes)) return Unproven();
      return reply;
    });
    if (!outcome.IsSuccess() && IsMissingKey(outcome.GetError())) return std::nullopt;
    if (!outcome.IsSuccess() && StatusOf(outcome.GetError()) == 416) return "";
    bucket_.Expect("read", key, std::move(outcome));
    return bytes;
  }

  std::unique_ptr<ObjectReader> Open(const ObjectInfo& object) override {
    // The SDK drops empty parts of a key. Its option to keep them spoils the signatures of other requests.
    if ((bucket_.prefix() + object.key).contains("//") || object.key.starts_with('/')) {
      throw DamagedFile("its key holds two slashes in a row, which lakefeed cannot ask for; copy it to another key");
    }

    return std::make_unique<Reader>(bucket_, object);
  }

  void Put(std::string_view key, std::string_view bytes) override {
    bucket_.Expect("write", key, bucket_.Retry([&] { return bucket_.client().PutObject(NewPut(key, bytes)); }));
  }

  PutOutcome PutIfAbsent(std::string_view key, std::string_view bytes) override {
    // A reply that proves nothing is not tried again: the caller finds out what has become of the key.
    auto outcome =
        Judged(bucket_.Persist([&] { return bucket_.client().PutObject(NewPut(key, bytes).WithIfNoneMatch("*")); }));
    if (outcome.IsSuccess()) return PutOutcome::kCreated;
    const S3Error& error = outcome.GetError();
    if (StatusOf(error) == 412) return PutOutcome::kTaken;
    if (IsTransient(error)) return PutOutcome::kUnknown;
    bucket_.Fail(StatusOf(error) == 501 ? "create-if-absent (If-None-Match: *), which commits need, at" : "write", key,
                 error);
  }

  PutOutcome PutIfUnchanged(const ObjectInfo& listed, std::string_view bytes) override {
    // MinIO ignores If-Match where there is no object.
    if (!Stat(listed.key)) return PutOutcome::kTaken;
    auto outcome = bucket_.IfStill(listed, [&](const std::string& tag) {
      return bucket_.client().PutObject(NewPut(listed.key, bytes).WithIfMatch(tag));
    });
    if (outcome.IsSuccess()) return PutOutcome::kCreated;
    const S3Error& error = outcome.GetError();
    if (StatusOf(error) == 412 || IsMissingKey(error)) return PutOutcome::kTaken;
    if (IsTransient(error)) return PutOutcome::kUnknown;
    bucket_.Fail(StatusOf(error) == 501 ? "replace-if-unchanged (If-Match) at" : "write", listed.key, error);
  }

  std::unique_ptr<Upload> StartUpload(std::string_view key) override {
    return StartMultipartUpload(*this, *parts_, key);
  }

  bool CopyFrom(ObjectStore& from, const ObjectInfo& object, std::string_view key) override {
    auto* const source = dynamic_cast<S3Store*>(&from);
    if (source == nullptr || !bucket_.options().GivesSameAccessAs(source->bucket_.options())) return false;
    if (!bucket_.options().customer_key.empty() || !source->bucket_.options().customer_key.empty()) return false;
    const std::string name = source->bucket_.prefix() + object.key;
    // The SDK escapes the name as a path, and drops its empty parts.
    if (name.contains("//") || name.starts_with('/')) return false;
    const auto copy = [&](auto& request, const auto& send) {
      request.SetCopySource(fmt::format("{}/{}", source->root().bucket(), name));
      auto outcome = source->bucket_.IfStill(object, [&](const std::string& tag) {
        request.SetCopySourceIfMatch(tag);
        return send();
      });
      if (!outcome.IsSuccess() && !IsGone(outcome.GetError()) &&
          (IsMissingKey(outcome.GetError()) || StatusOf(outcome.GetError()) == 412))
        throw ObjectChanged(from.Describe(object.key), IsMissingKey(outcome.GetError()));
      return outcome;
    };
    if (object.size <= kCopyPartBytes) {
      auto request = bucket_.NewRequest<model::CopyObjectRequest>(key);
      bucket_.SetEncryption(request);
      const auto outcome = copy(request, [&] { return bucket_.client().CopyObject(request); });
      if (outcome.IsSuccess()) return true;
      if (!IsTransient(outcome.GetError())) return false;
      bucket_.Fail("copy to", key, outcome.GetError());
    }
    const int64_t part_bytes = std::max(kCopyPartBytes, object.size / parts_->limits().parts_max + 1);
    std::vector<std::string> tags((object.size + part_bytes - 1) / part_bytes);
    const OpenUpload upload{std::string(key), parts_->Begin(key)};
    try {
      ParallelFor(tags.size(), kRequestConcurrency, [&](size_t i) {
        const int64_t begin = static_cast<int64_t>(i) * part_bytes;
        auto request = bucket_.NewRequest<model::UploadPartCopyRequest>(key);
        request.SetUploadId(upload.id);
        request.SetPartNumber(static_cast<int>(i) + 1);
        request.SetCopySourceRange(fmt::format("bytes={}-{}", begin, std::min(begin + part_bytes, object.size) - 1));
        const auto send = [&] { return bucket_.client().UploadPartCopy(request); };
        tags[i] = bucket_.Expect("copy to", key, copy(request, send)).GetCopyPartResult().GetETag();
      });
      parts_->Complete(upload, tags, object.size);
    } catch (const Error& error) {
      AbortUpload(upload);
      if (error.kind() == ErrorKind::kUnavailable || error.kind() == ErrorKind::kBug) throw;
      return false;
    }
    return true;
  }

  void Delete(std::string_view key) override {
    const auto outcome = SendDelete(key, "");
    if (!outcome.IsSuccess() && !IsMissingKey(outcome.GetError())) bucket_.Fail("delete", key, outcome.GetError());
  }

  // Some stores ignore the condition, and some refuse it.
  void DeleteIfUnchanged(const ObjectInfo& listed) override {
    if (const auto now = Stat(listed.key); !now || !now->IsSameAs(listed)) return;
    if (!SendDelete(listed.key, listed.version).IsSuccess()) ObjectStore::DeleteIfUnchanged(listed);
  }

  PartUploads& parts() override { return *parts_; }
  PartUploads& foreign_parts() override { return *foreign_parts_; }
  std::vector<OpenUpload> ListUploads() override { return s3::ListUploads(bucket_); }
  void AbortUpload(const OpenUpload& upload) override { s3::AbortUpload(bucket_, upload); }

 private:
  model::PutObjectRequest NewPut(std::string_view key, std::string_view bytes) const {
    auto request = bucket_.NewRequest<model::PutObjectRequest>(key);
    SetBody(request, bytes);
    bucket_.SetChecksum(request, bytes);
    bucket_.SetEncryption(request);
    return request;
  }

  bool IsWhole(std::string_view key, const model::GetObjectResult& reply, std::string_view bytes) {
    if (!reply.GetContentRange().empty()) return reply.GetContentRange().ends_with(fmt::format("/{}", bytes.size()));
    const auto object = Stat(key);
    return object && object->size == std::ssize(bytes);
  }

  model::DeleteObjectOutcome SendDelete(std::string_view key, const std::string& tag) {
    auto request = bucket_.NewRequest<model::DeleteObjectRequest>(key);
    if (!tag.empty()) request.SetIfMatch(bucket_.AsCondition(tag));
    return bucket_.Remove([&] { return bucket_.client().DeleteObject(request); }, [&] { return !Stat(key); });
  }

  Bucket bucket_;
  const std::unique_ptr<PartUploads> parts_ = NewPartUploads(bucket_, false);
  const std::unique_ptr<PartUploads> foreign_parts_ = NewPartUploads(bucket_, true);
};

}  // namespace
}  // namespace lakefeed::s3

std::shared_ptr<lakefeed::ObjectStore> lakefeed::OpenS3Store(const Location& root, const StorageOptions& options,
                                                             const Runtime& runtime) {
  return std::make_shared<s3::S3Store>(root, options, runtime);
}
