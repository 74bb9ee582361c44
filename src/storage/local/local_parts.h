#pragma once

#include <functional>

#include "base/work/clock.h"
#include "storage/object_store.h"

namespace lakefeed {

// The part uploads of a local store. An upload is a hidden folder with a file for each sending of a part. Complete
// joins those into a new file, so a process that is still sending can never alter the object.
class LocalParts final : public PartUploads {
 public:
  // `make_folder` makes a folder and its parents, durably.
  LocalParts(ObjectStore& store, Random& random, std::function<void(const std::string&)> make_folder)
      : store_(store), random_(random), make_folder_(std::move(make_folder)) {}

  PartLimits limits() const override;
  std::string Begin(std::string_view key) override;
  std::string PutPart(const OpenUpload& upload, int number, std::string_view bytes) override;
  void Complete(const OpenUpload& upload, const std::vector<std::string>& tags, int64_t size) override;

  // Removes an upload's hidden folder or file. It is renamed away first, so it vanishes at once for every process.
  void Remove(const OpenUpload& upload);

 private:
  void Join(const OpenUpload& upload, const std::vector<std::string>& tags, int64_t size);

  ObjectStore& store_;
  Random& random_;
  std::function<void(const std::string&)> make_folder_;
};

}  // namespace lakefeed
