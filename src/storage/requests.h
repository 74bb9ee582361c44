#pragma once

#include <expected>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

#include "storage/backoff.h"
#include "storage/object_store.h"

// What the stores that speak HTTP share, whatever their vendor's library.
namespace lakefeed {

// Why a request failed. It holds no secret.
struct Refusal {
  int status = 0;         // 0 if there was no whole reply, although the server may have acted
  std::string code = {};  // the vendor's name for it
  std::string message = {};

  bool is_passing() const { return status == 0 || status == 408 || status == 429 || (status >= 500 && status != 501); }
};

template <typename T>
using Answer = std::expected<T, Refusal>;

// Sends a request until it succeeds, fails for good, or has had about ten seconds of waits.
template <typename Send>
std::invoke_result_t<Send> Retried(const Runtime& runtime, const Send& send) {
  for (Backoff backoff(runtime, 9, 100, 3'000);;) {
    auto answer = send();
    if (answer || !answer.error().is_passing() || !backoff.Wait()) return answer;
  }
}

// Throws kConfig if a request's failure says that the server's certificate is not trusted.
void ThrowIfUntrusted(std::string_view action, std::string_view where, std::string_view message);

// Throws kUnavailable if the refusal may pass, and otherwise kConfig.
[[noreturn]] void ThrowRefusal(std::string_view action, std::string_view where, const Refusal& refusal);

template <typename T>
T Granted(std::string_view action, std::string_view where, Answer<T> answer) {
  if (!answer) ThrowRefusal(action, where, answer.error());
  if constexpr (!std::is_void_v<T>) return std::move(*answer);
}

// Whether a listing shows a name, which is neither a folder's marker nor a piece of an unfinished upload.
bool ShowsObject(const ListOptions& options, std::string_view key);
bool ShowsFolder(std::string_view folder);

// The value of the first of these environment variables that has one.
std::string Variable(std::initializer_list<const char*> names);

// The file of certificate authorities that the user has named, or else this machine's; empty if there is none.
std::string CertificateFile();

}  // namespace lakefeed
