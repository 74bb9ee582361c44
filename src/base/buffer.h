#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string_view>
#include <utility>

#include "base/varint.h"

namespace lakefeed {

// Reads a T from memory that need not be aligned.
template <typename T>
T Load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

// A growable array of bytes that are never zeroed. Once a buffer holds memory, kSlack bytes past its capacity may be
// read and overwritten, so that vector code needs no special case for the last few bytes.
class Buffer {
 public:
  static constexpr size_t kSlack = 64;

  Buffer() = default;
  Buffer(Buffer&& other) noexcept { Swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    Swap(other);
    return *this;
  }
  ~Buffer() { std::free(data_); }

  char* data() { return data_; }
  const char* data() const { return data_; }
  size_t size() const { return size_; }
  size_t capacity() const { return capacity_; }
  bool empty() const { return size_ == 0; }
  std::string_view view() const { return {data_, size_}; }

  template <typename T>
  T* as() {
    return reinterpret_cast<T*>(data_);
  }
  template <typename T>
  const T* as() const {
    return reinterpret_cast<const T*>(data_);
  }

  // Makes room for `bytes` more and returns the end of the contents. The size stays as it is until Advance.
  char* Room(size_t bytes) {
    if (size_ + bytes >= capacity_) [[unlikely]] {
      Grow(bytes);
    }
    return data_ + size_;
  }
  // Adds to the contents `bytes` that the caller has written at the place that Room returned.
  void Advance(size_t bytes) { size_ += bytes; }
  // Grows the contents by `bytes` that are not initialised, and returns where those start.
  char* Extend(size_t bytes) {
    char* const end = Room(bytes);
    size_ += bytes;
    return end;
  }

  void Append(std::string_view bytes) {
    if (!bytes.empty()) std::memcpy(Extend(bytes.size()), bytes.data(), bytes.size());
  }
  // Appends the bytes of `value` as they lie in memory.
  template <typename T>
  void Push(T value) {
    std::memcpy(Extend(sizeof(T)), &value, sizeof(T));
  }
  void PushVarint(uint64_t value) {
    const int length = WriteVarint(value, Extend(kVarintBytesMax));
    size_ -= kVarintBytesMax - length;
  }

  void Truncate(size_t size) { size_ = size; }
  void Clear() { size_ = 0; }
  // Empties the buffer and frees its memory, which Clear keeps.
  void Release() { Buffer().Swap(*this); }

 private:
  void Swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  [[gnu::noinline]] void Grow(size_t bytes) {
    const size_t capacity = std::max(size_ + bytes + 1, capacity_ + capacity_ / 2 + 32);
    void* const grown = std::realloc(data_, capacity + kSlack);
    if (grown == nullptr) throw std::bad_alloc();
    data_ = static_cast<char*>(grown);
    capacity_ = capacity;
  }

  char* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace lakefeed
