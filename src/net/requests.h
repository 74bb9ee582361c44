#pragma once

#include <expected>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

#include "net/retries.h"

// What all callers of a web service share, whichever library sends their requests.
namespace lakefeed {

// However steadily its bytes trickle.
inline constexpr int64_t kRequestDeadlineMs = 30 * kMinuteMs;

// Whether a request that got this HTTP status may succeed if it is sent again. 0 stands for no whole reply.
inline bool IsTransientStatus(int status) {
  return status <= 0 || status == 408 || status == 429 || (status >= 500 && status != 501);
}

// Why a request failed. It holds no secret.
struct RequestFailure {
  int status = 0;         // 0 if there was no whole reply, although the server may have acted
  std::string code = {};  // the vendor's name for it
  std::string message = {};
  bool has_fixed_credentials = false;  // which nothing can renew while this process lives

  // Below 300, the reply did not prove success.
  bool is_transient() const { return status < 300 || IsTransientStatus(status); }
};

// For a reply whose status claims success, and whose headers or body do not bear that out.
inline constexpr const char* kUnprovenReply = "the reply is empty or cut short, or is not the service's";

template <typename T>
using Answer = std::expected<T, RequestFailure>;

// Sends a request until it succeeds, fails for good, or has had its retries.
template <typename Send>
std::invoke_result_t<Send> Retried(const WorkContext& context, const Send& send) {
  for (Retries retries(context);;) {
    auto answer = send();
    if (answer || !answer.error().is_transient() || !retries.Wait()) return answer;
  }
}

// Throws kConfig if a request's failure says that the server's certificate is not trusted.
void ThrowIfUntrusted(std::string_view action, std::string_view where, std::string_view message);

// For a failure that may pass.
std::string AdviceToWait(bool had_reply);

// Throws kUnavailable if the failure may pass, and otherwise kConfig, which may be CredentialsLapsed.
[[noreturn]] void ThrowFailure(std::string_view action, std::string_view where, const RequestFailure& failure);

template <typename T>
T Granted(std::string_view action, std::string_view where, Answer<T> answer) {
  if (!answer) ThrowFailure(action, where, answer.error());
  if constexpr (!std::is_void_v<T>) return std::move(*answer);
}

// The value of the first of these environment variables that has one.
std::string Variable(std::initializer_list<const char*> names);

}  // namespace lakefeed
