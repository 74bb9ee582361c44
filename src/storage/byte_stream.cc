#include "storage/byte_stream.h"

#include <deque>
#include <future>
#include <mutex>
#include <vector>

#include "base/buffer.h"
#include "base/units.h"
#include "base/work/async.h"
#include "storage/object_store.h"

namespace lakefeed {
namespace {

constexpr int64_t kBlockBytes = 4 * kMiB;
constexpr size_t kBlocksAhead = 4;
constexpr size_t kSpareBlocksMax = 8;

using Block = std::shared_ptr<Buffer>;

// Blocks are used again, since new pages cost the kernel as much as filling them does.
Block NewBlock() {
  static std::mutex mutex;
  static std::vector<std::unique_ptr<Buffer>> spare;
  const auto keep = [](Buffer* used) {
    std::unique_ptr<Buffer> block(used);
    block->Clear();
    const std::scoped_lock lock(mutex);
    if (spare.size() < kSpareBlocksMax) spare.push_back(std::move(block));
  };
  std::unique_lock lock(mutex);
  if (spare.empty()) spare.push_back(std::make_unique<Buffer>());
  Buffer* const block = spare.back().release();
  spare.pop_back();
  lock.unlock();
  return {block, keep};
}

class RangeStream final : public ByteStream {
 public:
  RangeStream(std::shared_ptr<ObjectReader> object, ByteRange range)
      : object_(std::move(object)),
        next_(range.begin),
        end_(range.end),
        ahead_until_(std::min(range.ahead_until, end_)) {
    FetchAhead();
  }

  size_t Read(std::span<char> out) override {
    if (unread_.empty()) {
      if (ahead_.empty()) return ReadDirectly(out);
      auto first = std::move(ahead_.front());
      ahead_.pop_front();
      block_ = first.get();
      unread_ = block_->view();
      FetchAhead();
    }
    const size_t count = unread_.copy(out.data(), out.size());
    unread_.remove_prefix(count);
    return count;
  }

 private:
  size_t ReadDirectly(std::span<char> out) {
    const int64_t count = std::min<int64_t>(std::ssize(out), end_ - next_);
    if (count <= 0) return 0;
    object_->ReadAt(next_, out.first(count));
    next_ += count;
    return count;
  }

  void FetchAhead() {
    while (ahead_.size() < kBlocksAhead && next_ < ahead_until_) {
      const size_t count = std::min(kBlockBytes, ahead_until_ - next_);
      ahead_.push_back(Async([object = object_, offset = next_, count] {
        Block block = NewBlock();
        object->ReadAt(offset, {block->Extend(count), count});
        return block;
      }));
      next_ += static_cast<int64_t>(count);
    }
  }

  std::shared_ptr<ObjectReader> object_;
  int64_t next_;  // the first byte not yet requested
  int64_t end_;
  int64_t ahead_until_;
  std::deque<std::future<Block>> ahead_;
  Block block_;
  std::string_view unread_;
};

class PrefixedStream final : public ByteStream {
 public:
  PrefixedStream(std::string prefix, std::unique_ptr<ByteStream> rest)
      : prefix_(std::move(prefix)), rest_(std::move(rest)) {}

  size_t Read(std::span<char> out) override {
    if (used_ == prefix_.size()) return rest_ ? rest_->Read(out) : 0;
    const size_t count = prefix_.copy(out.data(), out.size(), used_);
    used_ += count;
    return count;
  }

 private:
  std::string prefix_;
  size_t used_ = 0;
  std::unique_ptr<ByteStream> rest_;
};

}  // namespace

std::unique_ptr<ByteStream> ReadRange(std::shared_ptr<ObjectReader> object, ByteRange range) {
  return std::make_unique<RangeStream>(std::move(object), range);
}

std::unique_ptr<ByteStream> Prepend(std::string prefix, std::unique_ptr<ByteStream> rest) {
  return std::make_unique<PrefixedStream>(std::move(prefix), std::move(rest));
}

}  // namespace lakefeed
