#include "storage/multipart_upload.h"

#include <deque>
#include <future>

#include "base/buffer.h"
#include "base/log.h"
#include "base/units.h"
#include "base/work/async.h"

namespace lakefeed {
namespace {

constexpr size_t kPartsInFlight = 4;
constexpr int64_t kUsualPartBytes = 8 * kMiB;
// How many parts have the same size, of the 10,000 that S3 allows. Later parts double every kPartsPerDoubling.
constexpr int kEqualPartsMax = 9'000;
constexpr int kPartsPerDoubling = 125;

class MultipartUpload final : public Upload {
 public:
  MultipartUpload(ObjectStore& store, PartUploads& requests, std::string_view key)
      : store_(store), requests_(requests), upload_{.key = std::string(key)} {}

  ~MultipartUpload() override {
    in_flight_.clear();
    if (begun_.valid()) begun_.wait();
    if (upload_.id.empty() || finished_) return;
    try {
      store_.AbortUpload(upload_);
    } catch (const std::exception& error) {
      ReportFailure("an unfinished upload is left for a later run to abort", error);
    }
  }

  void Expect(int64_t bytes) override {
    Require(size_ == 0, "an upload's size is told before its bytes");
    part_bytes_ = std::max(kUsualPartBytes, (bytes / kEqualPartsMax / kMiB + 1) * kMiB);
  }

  void Append(std::string_view bytes) override {
    size_ += std::ssize(bytes);
    while (!bytes.empty()) {
      const std::string_view piece = bytes.substr(0, PartBytes() - part_.size());
      part_.Append(piece);
      bytes.remove_prefix(piece.size());
      if (part_.size() == PartBytes()) SendPart();
    }
  }

  std::string Prepare() override {
    if (parts_ == 0 || !part_.empty()) SendPart();
    while (!in_flight_.empty()) AwaitOldest();
    return upload_.id;
  }

  void Finish() override {
    if (parts_ == 0) {
      store_.Put(upload_.key, part_.view());
    } else {
      Prepare();
      UnlessGone([&] { requests_.Complete(upload_, tags_, size_); });
    }
    finished_ = true;
  }

  int64_t buffered_bytes() const override { return static_cast<int64_t>(part_.capacity()) + sending_bytes_; }

 private:
  // R2 takes only parts of one size. They grow only where the object would otherwise run out of parts.
  size_t PartBytes() const { return part_bytes_ << (std::max(parts_ - kEqualPartsMax, 0) / kPartsPerDoubling); }

  void SendPart() {
    if (parts_ == 0) begun_ = Async([this] { upload_.id = requests_.Begin(upload_.key); });
    if (in_flight_.size() == kPartsInFlight) AwaitOldest();
    sending_bytes_ += static_cast<int64_t>(part_.size());
    in_flight_.push_back(Async([this, number = ++parts_, part = std::exchange(part_, {})]() mutable {
      begun_.get();
      std::string tag = requests_.PutPart(upload_, number, part.view());
      sending_bytes_ -= static_cast<int64_t>(part.size());
      part.Release();
      return tag;
    }));
  }

  void AwaitOldest() {
    auto oldest = std::move(in_flight_.front());
    in_flight_.pop_front();
    UnlessGone([&] { tags_.push_back(oldest.get()); });
  }

  // Nothing stored names these parts, so losing them needs no person: the object is written again.
  static void UnlessGone(const std::function<void()>& request) {
    try {
      request();
    } catch (const UploadGone& gone) {
      throw Error(ErrorKind::kUnavailable, "{}; try again later", gone.what());
    }
  }

  ObjectStore& store_;
  PartUploads& requests_;
  OpenUpload upload_;
  std::shared_future<void> begun_;  // `upload_` has no id until this is ready
  Buffer part_;
  int64_t part_bytes_ = kUsualPartBytes;
  int parts_ = 0;
  int64_t size_ = 0;
  std::atomic<int64_t> sending_bytes_ = 0;
  std::deque<std::future<std::string>> in_flight_;
  std::vector<std::string> tags_;
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<Upload> StartMultipartUpload(ObjectStore& store, PartUploads& parts, std::string_view key) {
  return std::make_unique<MultipartUpload>(store, parts, key);
}

}  // namespace lakefeed
