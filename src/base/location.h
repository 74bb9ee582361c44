#pragma once

#include <string>
#include <string_view>

namespace lakefeed {

// A place in some store, in one spelling: `s3a://b/t/` and `s3://b/t` are equal.
class Location {
 public:
  Location() = default;

  // Parses a local path or a URI. A relative path starts at `base_folder`, or else at the working folder. Throws
  // kConfig if the text is empty or malformed, or holds credentials.
  static Location Parse(std::string_view text, std::string_view base_folder = {});

  bool empty() const { return scheme_.empty(); }
  bool is_local() const { return scheme_ == "file"; }
  // Whether this place is in Azure, where bucket() is a container, or `container@host`.
  bool is_azure() const { return scheme_ == "az" || scheme_ == "abfss" || scheme_ == "wasbs"; }
  const std::string& scheme() const { return scheme_; }
  const std::string& bucket() const { return bucket_; }
  // The path inside the bucket or the file system, without a slash at either end. It is empty for the root.
  const std::string& path() const { return path_; }

  Location Child(std::string_view relative) const;
  Location Parent() const;
  // The top of this place's bucket, or the root folder of the file system.
  Location Root() const;
  // The last part of the path.
  std::string_view Name() const;
  // This place with local symbolic links followed, as far as the path exists. A remote place stays as it is.
  Location Resolved() const;
  // Whether `other` is this place or lies below it.
  bool Contains(const Location& other) const;
  // The path that leads from this place to `other`, which this place must contain.
  std::string RelativePath(const Location& other) const;

  // This place as an absolute path if it is local, and otherwise as a URI.
  std::string ToString() const;
  bool operator==(const Location&) const = default;

 private:
  std::string scheme_;
  std::string bucket_;
  std::string path_;
};

// Respells a URI's scheme as Location does, so that s3a:// becomes s3://. Other text stays as it is.
std::string WithUsualScheme(std::string_view uri);

// The part of a key after its last slash.
inline std::string_view BaseName(std::string_view key) { return key.substr(key.rfind('/') + 1); }

}  // namespace lakefeed
