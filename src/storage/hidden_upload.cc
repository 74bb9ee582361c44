#include "storage/hidden_upload.h"

#include "base/location.h"

namespace lakefeed {
namespace {

constexpr std::string_view kSuffix = ".upload";
constexpr size_t kTailBytes = 17 + kSuffix.size();

std::string_view FolderPart(std::string_view key) { return key.substr(0, key.size() - BaseName(key).size()); }

}  // namespace

std::string HiddenUploadKey(std::string_view key, uint64_t number) {
  return fmt::format("{}.{}.{:016x}{}", FolderPart(key), BaseName(key), number, kSuffix);
}

bool IsUploadName(std::string_view name) {
  return name.starts_with('.') && name.ends_with(kSuffix) && name.size() > kTailBytes + 1;
}

std::optional<OpenUpload> UploadHolding(std::string_view key) {
  if (!IsUploadName(BaseName(key))) key = key.substr(0, key.rfind('/'));
  const std::string_view name = BaseName(key);
  if (!IsUploadName(name)) return std::nullopt;
  return OpenUpload{.key = fmt::format("{}{}", FolderPart(key), name.substr(1, name.size() - 1 - kTailBytes)),
                    .id = std::string(key)};
}

bool IsHiddenUpload(const OpenUpload& upload) {
  const auto named = UploadHolding(upload.id);
  return named && named->id == upload.id && named->key == upload.key;
}

bool ShowsObject(const ListOptions& options, std::string_view key) {
  return key > options.start_after && !key.ends_with('/') && !UploadHolding(key);
}

bool ShowsFolder(std::string_view folder) { return !UploadHolding(folder); }

}  // namespace lakefeed
