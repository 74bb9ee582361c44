#include "base/location.h"

#include <filesystem>

#include "base/error.h"
#include "base/text.h"

namespace lakefeed {
namespace {

std::string WithoutOuterSlashes(std::string_view path) {
  while (path.starts_with('/')) path.remove_prefix(1);
  while (path.ends_with('/')) path.remove_suffix(1);
  return std::string(path);
}

std::string_view UsualScheme(std::string_view scheme) {
  if (scheme == "s3a" || scheme == "s3n") return "s3";
  if (scheme == "abfs") return "abfss";
  if (scheme == "wasb") return "wasbs";
  return scheme == "gcs" ? "gs" : scheme;
}

}  // namespace

std::string WithUsualScheme(std::string_view uri) {
  const size_t mark = uri.find("://");
  if (mark == std::string_view::npos) return std::string(uri);
  return std::string(UsualScheme(uri.substr(0, mark))).append(uri.substr(mark));
}

Location Location::Parse(std::string_view text, std::string_view base_folder) {
  if (text.empty())
    throw Error(ErrorKind::kConfig, "a path is empty; give a folder, a file or a URI such as s3://bucket/folder");
  Location location;
  std::string local(text);
  const size_t mark = text.find("://");
  if (mark != std::string_view::npos && text.find('/') > mark) {
    const std::string scheme = FoldCase(text.substr(0, mark));
    std::string_view rest = text.substr(mark + 3);
    if (scheme != "file") {
      location.scheme_ = UsualScheme(scheme);
      if (location.is_azure() && (rest.contains("?sig=") || rest.contains("&sig=")))
        throw Error(ErrorKind::kConfig, "an Azure path holds a SAS token; put it in AZURE_STORAGE_SAS_TOKEN");
      location.bucket_ = rest.substr(0, rest.find('/'));
      location.path_ = WithoutOuterSlashes(rest.substr(location.bucket_.size()));
      if (location.bucket_.empty()) throw Error(ErrorKind::kConfig, "'{}' names no bucket", text);
      if (location.scheme_ == "s3" && location.bucket_.contains('@')) {
        throw Error(ErrorKind::kConfig,
                    "an S3 path holds credentials; put them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
      }
      return location;
    }
    if (rest.starts_with("localhost/")) rest.remove_prefix(rest.find('/'));
    if (!rest.starts_with('/')) throw Error(ErrorKind::kConfig, "'{}' is not absolute; write file:///folder", text);
    local = PercentDecode(rest);
  }
  location.scheme_ = "file";
  const auto absolute = std::filesystem::absolute(std::filesystem::path(base_folder) / local);
  location.path_ = WithoutOuterSlashes(absolute.lexically_normal().native());
  return location;
}

Location Location::Child(std::string_view relative) const {
  Location child = *this;
  child.path_ = WithoutOuterSlashes(fmt::format("{}/{}", path_, relative));
  return child;
}

Location Location::Parent() const {
  Location parent = *this;
  parent.path_ = WithoutOuterSlashes(std::string_view(path_).substr(0, path_.size() - Name().size()));
  return parent;
}

Location Location::Root() const {
  Location root = *this;
  root.path_.clear();
  return root;
}

Location Location::Resolved() const {
  if (!is_local()) return *this;
  std::error_code error;
  const auto resolved = std::filesystem::weakly_canonical(ToString(), error);
  return error ? *this : Parse(resolved.native());
}

std::string_view Location::Name() const { return BaseName(path_); }

bool Location::Contains(const Location& other) const {
  return scheme_ == other.scheme_ && bucket_ == other.bucket_ &&
         (path_.empty() || path_ == other.path_ || other.path_.starts_with(path_ + "/"));
}

std::string Location::RelativePath(const Location& other) const {
  return WithoutOuterSlashes(std::string_view(other.path_).substr(path_.size()));
}

std::string Location::ToString() const {
  if (is_local()) return "/" + path_;
  return fmt::format("{}://{}{}{}", scheme_, bucket_, path_.empty() ? "" : "/", path_);
}

}  // namespace lakefeed
