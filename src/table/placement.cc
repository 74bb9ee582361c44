#include "table/placement.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/checksum.h"
#include "base/text.h"

namespace lakefeed {
namespace {

// An object store takes these as ordinary names, whereas a file system gives them a special meaning.
bool IsStep(std::string_view name) { return name.empty() || name == "." || name == ".."; }

}  // namespace

Placement::Placement(const std::vector<Location>& roots, const std::vector<PathMapping>& mappings)
    : salt_(roots.front().Resolved().ToString()) {
  for (const Location& root : roots) {
    for (const Location& spelling : {root, root.Resolved()}) {
      if (!std::ranges::contains(roots_, spelling)) roots_.push_back(spelling);
    }
  }
  for (const auto& [from, to] : mappings) {
    if (!from.starts_with('/') && !from.starts_with("file:///") &&
        !from.starts_with(root().scheme() + "://" + root().bucket() + "/"))
      continue;
    if (const Location named = Location::Parse(from); root().Contains(named))
      folders_.emplace_back(to, root().RelativePath(named));
  }
  for (const Location& spelling : roots_) folders_.emplace_back(spelling, "");
}

std::optional<std::string> Placement::KeyInside(const Location& file) const {
  for (const auto& [folder, start] : folders_) {
    if (!folder.Contains(file)) continue;
    const std::string rest =
        file == folder ? "" : file.path().substr(folder.path().size() + (folder.path().empty() ? 0 : 1));
    std::string key = start.empty() || rest.empty() ? start + rest : fmt::format("{}/{}", start, rest);
    if (std::ranges::none_of(SplitText(key, '/'), IsStep)) return key;
  }
  return std::nullopt;
}

// The root is part of the hash, so that no key collides with the "external/" folders that an earlier move made.
std::string Placement::KeyOf(const Location& file) const {
  if (auto key = KeyInside(file)) return std::move(*key);
  std::string key(file.Name());
  Location folder = file.Parent();
  for (; folder.Name().contains('='); folder = folder.Parent()) key = fmt::format("{}/{}", folder.Name(), key);
  const std::string spelt = file.ToString();
  const std::string_view before = std::string_view(spelt).substr(0, spelt.size() - key.size());
  return fmt::format("external/{:016x}/{}", Hash64(fmt::format("{}\n{}", salt_, before)), key);
}

}  // namespace lakefeed
