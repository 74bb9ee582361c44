#include "storage/azure/azure_copy.h"

#include <algorithm>
#include <atomic>

#include "base/text.h"

namespace lakefeed::azure {
namespace {

constexpr int64_t kCopyBlockBytes = 100 * kMiB;
// Left alone, the service keeps a copy pending for two weeks.
constexpr int64_t kCopyStallMsMax = 5 * kMinuteMs;

}  // namespace

Answer<bool> CopyAtOnce(Container& container, Container& source, const ObjectInfo& object, std::string_view key) {
  return container.Send(key, [&](const blobs::BlockBlobClient& blob) {
    blobs::CopyBlobFromUriOptions request;
    std::string url;
    std::tie(url, request.SourceAuthorization) = source.AsCopySource(object.key);
    request.SourceAccessConditions.IfMatch = TagOf(object);
    blob.CopyFromUri(url, request);
    return true;
  });
}

Answer<bool> CopyInBlocks(Container& container, Container& source, const ObjectInfo& object, std::string_view key) {
  const int64_t block_bytes = std::max(kCopyBlockBytes, object.size / kBlocksMax + 1);
  std::vector<std::string> tags((object.size + block_bytes - 1) / block_bytes);
  std::vector<Answer<bool>> answers(tags.size());
  std::atomic<bool> has_failed = false;
  ParallelFor(tags.size(), kRequestConcurrency, [&](size_t i) {
    if (has_failed) return;
    container.runtime().ThrowIfStopped();
    const int64_t begin = static_cast<int64_t>(i) * block_bytes;
    tags[i] = container.NewTag();
    answers[i] = container.Send(key, [&](const blobs::BlockBlobClient& blob) {
      blobs::StageBlockFromUriOptions request;
      std::string url;
      std::tie(url, request.SourceAuthorization) = source.AsCopySource(object.key);
      request.SourceAccessConditions.IfMatch = TagOf(object);
      request.SourceRange = http::HttpRange{begin, std::min(block_bytes, object.size - begin)};
      blob.StageBlockFromUri(Base64Encode(tags[i]), url, request);
      return true;
    });
    if (!answers[i]) has_failed = true;
  });
  for (const Answer<bool>& answer : answers) {
    if (!answer) return answer;
  }
  return container.Commit(key, BlockIds(tags), {});
}

Answer<bool> CopyInAccount(Container& container, const ObjectInfo& object, std::string_view key) {
  auto status = container.Send(key, [&](const blobs::BlockBlobClient& blob) {
    blob.StartCopyFromUri(container.Client().GetBlobClient(container.NameOf(object.key)).GetUrl());
    return true;
  });
  std::string progress;
  for (int64_t moved_ms = SteadyMs(); status; container.runtime().clock->SleepMs(200)) {
    const auto blob = container.Properties(key);
    const auto state =
        blob ? blob->CopyStatus.ValueOr(blobs::Models::CopyStatus::Success) : blobs::Models::CopyStatus::Failed;
    if (state == blobs::Models::CopyStatus::Success) break;
    if (blob && state == blobs::Models::CopyStatus::Pending) {
      if (std::exchange(progress, blob->CopyProgress.ValueOr("")) != blob->CopyProgress.ValueOr(""))
        moved_ms = SteadyMs();
      if (SteadyMs() - moved_ms < kCopyStallMsMax && !container.runtime().stop_requested()) continue;
      auto aborted = container.Send(key, [&](const blobs::BlockBlobClient& client) {
        client.AbortCopyFromUri(blob->CopyId.ValueOr(""));
        return true;
      });
      if (!aborted && aborted.error().code == "NoPendingCopyOperation") continue;
      if (!aborted) return aborted;
    }
    container.Delete(key);
    return std::unexpected(RequestFailure{.message = "the copy was given up"});
  }
  return status;
}

}  // namespace lakefeed::azure
