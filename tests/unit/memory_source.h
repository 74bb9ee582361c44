#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "source/source_kind.h"

namespace lakefeed::test {

// A list of messages in memory, each of some lines of JSON. While it lives, a pipeline can read it as a source with the
// key `memory: <name>`. It shows what a new kind of source takes, and that the pipeline needs no change for one.
// Thread-safe.
class MemoryTopic {
 public:
  explicit MemoryTopic(std::string name);
  MemoryTopic(const MemoryTopic&) = delete;
  ~MemoryTopic();

  // Adds a message, and wakes the pipeline that follows the topic.
  void Append(std::string lines);
  // Makes a source read this topic, as its key would.
  void Feed(SourceConfig& source) const;

  const std::string& name() const { return name_; }
  std::vector<std::string> MessagesFrom(size_t offset, size_t count_max) const;
  size_t size() const;
  // Null ends the waking.
  void SetWaker(Waker* waker);

  std::atomic<int> idle_looks = 0;   // by any source, that found nothing new
  std::atomic<size_t> released = 0;  // the messages before this offset are safely loaded

 private:
  const std::string name_;
  mutable std::mutex mutex_;
  std::vector<std::string> messages_;
  Waker* waker_ = nullptr;
};

}  // namespace lakefeed::test
