#include "storage/range_cache.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <vector>

#include "base/temporary_file.h"
#include "base/units.h"

namespace lakefeed {
namespace {

constexpr int64_t kCachedBlockBytes = 64 * kKiB;

}  // namespace

// The temporary file, as numbered slots of one block each.
class RangeCache::Blocks {
 public:
  Blocks() : fd_(OpenTemporaryFile()) {
    std::error_code failure;
    const uintmax_t room = std::filesystem::space(TemporaryFolder(), failure).available;
    if (fd_ >= 0 && !failure) slots_max_ = static_cast<int64_t>(room / 2 / kCachedBlockBytes);
  }
  Blocks(const Blocks&) = delete;
  Blocks& operator=(const Blocks&) = delete;
  ~Blocks() { close(fd_); }

  // Writes a block into a free slot and returns the slot. Returns nothing if there is no room.
  std::optional<int64_t> Keep(std::string_view bytes) {
    std::unique_lock lock(mutex_);
    if (free_.empty() && slots_ == slots_max_) return std::nullopt;
    const int64_t slot = free_.empty() ? slots_++ : free_.back();
    if (!free_.empty()) free_.pop_back();
    lock.unlock();
    if (pwrite(fd_, bytes.data(), bytes.size(), slot * kCachedBlockBytes) == std::ssize(bytes)) return slot;
    Free(slot);
    return std::nullopt;
  }

  bool Read(int64_t slot, int64_t offset, std::span<char> out) const {
    return pread(fd_, out.data(), out.size(), slot * kCachedBlockBytes + offset) == std::ssize(out);
  }

  void Free(int64_t slot) {
    const std::scoped_lock lock(mutex_);
    free_.push_back(slot);
  }

 private:
  int fd_ = -1;
  int64_t slots_max_ = 0;
  std::mutex mutex_;
  int64_t slots_ = 0;
  std::vector<int64_t> free_;
};

class RangeCache::Copy final : public ObjectReader {
 public:
  Copy(OpenObject original, std::shared_ptr<Blocks> blocks)
      : original_(std::move(original)), blocks_(std::move(blocks)) {}
  Copy(const Copy&) = delete;
  Copy& operator=(const Copy&) = delete;
  ~Copy() override {
    for (const auto& [block, slot] : slots_) blocks_->Free(slot);
  }

  void ReadAt(int64_t offset, std::span<char> out) override {
    while (!out.empty()) {
      const int64_t block = offset / kCachedBlockBytes;
      const int64_t skipped = offset - block * kCachedBlockBytes;
      int64_t count = std::min(kCachedBlockBytes - skipped, std::ssize(out));
      if (const auto slot = SlotOf(block); !slot || !blocks_->Read(*slot, skipped, out.first(count))) {
        int64_t end = block + 1;
        while (end * kCachedBlockBytes < offset + std::ssize(out) && !SlotOf(end)) ++end;
        const std::string fetched = Fetch(block, end);
        count = static_cast<int64_t>(fetched.copy(out.data(), out.size(), skipped));
      }
      offset += count;
      out = out.subspan(count);
    }
  }

 private:
  std::optional<int64_t> SlotOf(int64_t block) {
    const std::scoped_lock lock(mutex_);
    const auto found = slots_.find(block);
    return found == slots_.end() ? std::nullopt : std::optional(found->second);
  }

  std::string Fetch(int64_t first, int64_t end) {
    std::string bytes(std::min(end * kCachedBlockBytes, original_.bytes) - first * kCachedBlockBytes, '\0');
    original_.reader->ReadAt(first * kCachedBlockBytes, bytes);
    for (int64_t block = first; block < end; ++block) {
      const auto slot =
          blocks_->Keep(std::string_view(bytes).substr((block - first) * kCachedBlockBytes, kCachedBlockBytes));
      const std::scoped_lock lock(mutex_);
      if (slot && !slots_.try_emplace(block, *slot).second) blocks_->Free(*slot);
    }
    return bytes;
  }

  const OpenObject original_;
  const std::shared_ptr<Blocks> blocks_;
  std::mutex mutex_;
  std::map<int64_t, int64_t> slots_;  // by block
};

RangeCache::RangeCache() : blocks_(std::make_shared<Blocks>()) {}

OpenObject RangeCache::Open(const std::string& name, const std::function<OpenObject()>& open) {
  std::unique_lock lock(mutex_);
  auto found = entries_.find(name);
  if (found == entries_.end()) {
    lock.unlock();
    const OpenObject original = open();
    lock.lock();
    found = entries_.try_emplace(name, OpenObject{std::make_shared<Copy>(original, blocks_), original.bytes}).first;
  }
  found->second.was_opened = true;
  return found->second.object;
}

void RangeCache::Sweep() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [](const auto& entry) { return !entry.second.was_opened; });
  for (auto& [name, entry] : entries_) entry.was_opened = false;
}

}  // namespace lakefeed
