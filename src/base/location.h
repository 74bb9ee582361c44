#pragma once

#include <string>
#include <string_view>

namespace lakefeed {

// A place in some store, in one spelling: `s3a://b/t/` and `s3://b/t` are equal.
class Location {
 public:
  Location() = default;

  // A local path or a URI. A relative path starts at `base_folder`, or else at the working folder.
  static Location Parse(std::string_view text, std::string_view base_folder = {});

  bool empty() const { return scheme_.empty(); }
  bool is_local() const { return scheme_ == "file"; }
  // Its bucket is a container, or `container@host`.
  bool is_azure() const { return scheme_ == "az" || scheme_ == "abfss" || scheme_ == "wasbs"; }
  const std::string& scheme() const { return scheme_; }
  const std::string& bucket() const { return bucket_; }
  // Without a slash at either end; empty for the root.
  const std::string& path() const { return path_; }

  Location Child(std::string_view relative) const;
  Location Parent() const;
  // The bucket, or the root folder.
  Location Root() const;
  std::string_view Name() const;
  // With local symbolic links followed, as far as the path exists.
  Location Resolved() const;
  // True for this place itself and for all below it.
  bool Contains(const Location& other) const;
  // The path of `other`, which this place contains, from here.
  std::string RelativePath(const Location& other) const;

  // An absolute path or a URI.
  std::string ToString() const;
  bool operator==(const Location&) const = default;

 private:
  std::string scheme_;
  std::string bucket_;
  std::string path_;
};

// A URI with its scheme as a Location spells it. Other text stays as it is.
std::string WithUsualScheme(std::string_view uri);

// The part of a key after its last slash.
inline std::string_view BaseName(std::string_view key) { return key.substr(key.rfind('/') + 1); }

}  // namespace lakefeed
