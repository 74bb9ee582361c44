#include "source/files/file_finder.h"

#include <re2/re2.h>
#include <sys/stat.h>

#include <algorithm>
#include <mutex>

#include "base/hidden.h"
#include "base/json.h"
#include "base/text.h"
#include "table/table.h"

namespace lakefeed {
namespace {

// Listing a folder of an object store costs a request. Past this many folders or levels, each is listed recursively.
constexpr size_t kFoldersToListApart = 64;
constexpr int kLevelsToListApart = 3;

// Whether a name is hidden, or is one that programs give to a file while they write it.
bool IsIgnoredName(std::string_view name) {
  static constexpr std::string_view kEndings[] = {".tmp",      ".crc",        ".part",      ".partial",  ".crdownload",
                                                  ".filepart", ".inprogress", "._COPYING_", "_$folder$", "~"};
  if (IsHiddenName(name) || name.starts_with("~$")) return true;
  return name == "Thumbs.db" || name == "desktop.ini" || name == "lost+found" ||
         std::ranges::any_of(kEndings, [&](std::string_view ending) { return name.ends_with(ending); });
}

bool IsIgnored(std::string_view key) {
  for (size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
    end = key.find('/', start);
    if (IsIgnoredName(key.substr(start, end - start))) return true;
  }
  return false;
}

// A folder that a glob matches is taken with all below it.
std::string GlobToPattern(std::string_view glob) {
  std::string pattern = "(?s)";
  int open_braces = 0;
  for (size_t i = 0; i < glob.size(); ++i) {
    const char c = glob[i];
    const size_t bracket_end = c == '[' ? glob.find(']', i + 2) : std::string_view::npos;
    if (glob.substr(i).starts_with("**")) {
      const bool is_folders = glob.substr(i).starts_with("**/");
      pattern += is_folders ? "(?:.*/)?" : ".*";
      i += is_folders ? 2 : 1;
    } else if (c == '*' || c == '?') {
      pattern += c == '*' ? "[^/]*" : "[^/]";
    } else if (bracket_end != std::string_view::npos) {
      pattern += glob[i + 1] == '!' ? fmt::format("[^{}", glob.substr(i + 2, bracket_end - i - 1))
                                    : glob.substr(i, bracket_end - i + 1);
      i = bracket_end;
    } else if (c == '{' || (open_braces > 0 && (c == ',' || c == '}'))) {
      open_braces += c == '{' ? 1 : (c == '}' ? -1 : 0);
      pattern += c == '{' ? "(?:" : (c == '}' ? ")" : "|");
    } else {
      pattern += RE2::QuoteMeta(glob.substr(i, 1));
    }
  }
  return pattern + "(?:/.*)?";
}

// No pattern matches a byte that is not UTF-8, so each of those counts as one unknown character.
std::string AsUtf8(std::string_view key) {
  return IsUtf8(key) ? std::string(key) : ParseJson(DumpJson(key)).get<std::string>();
}

std::unique_ptr<RE2> Compile(const std::string& pattern, std::string_view what, std::string_view written) {
  auto compiled = std::make_unique<RE2>(pattern, RE2::Quiet);
  if (!compiled->ok()) throw Error(ErrorKind::kConfig, "'{}' is not a valid {}: {}", written, what, compiled->error());
  return compiled;
}

bool ExistsLocally(const Location& path) {
  struct stat status{};
  return path.is_local() && (stat(path.ToString().c_str(), &status) == 0 || errno == EACCES);
}

}  // namespace

void FileFinder::CheckPattern(const std::string& pattern) { Compile(pattern, "regular expression", pattern); }

FileFinder::FileFinder(const FileSourceConfig& config, const Runtime& runtime) : config_(config), runtime_(runtime) {
  Location root = config.path;
  while (root.path().find_first_of("*?[{") != std::string::npos && !ExistsLocally(root)) root = root.Parent();
  if (root != config.path) {
    const std::string glob = root.RelativePath(config.path);
    glob_ = Compile(GlobToPattern(AsUtf8(glob)), "glob", glob);
  } else if (!root.path().empty()) {
    store_ = runtime.Open(root.Parent(), config.storage);
    try {
      if (store_->Stat(root.Name())) only_file_ = root.Name();
    } catch (const Error& error) {
      // Access that is limited to a folder need not cover the folder's own name.
      if (error.kind() != ErrorKind::kConfig) throw;
    }
  }
  if (only_file_.empty()) store_ = runtime.Open(root, config.storage);
  if (!config.pattern.empty()) pattern_ = Compile(config.pattern, "regular expression", config.pattern);
  for (const Location& place : config.excluded) {
    own_places_.push_back(place.Resolved());
    if (root.Contains(place)) excluded_folders_.push_back(root.RelativePath(place) + "/");
  }
}

FileFinder::~FileFinder() = default;

bool FileFinder::Exists() const { return !store_->root().is_local() || ExistsLocally(store_->root()); }

bool FileFinder::IsExcluded(std::string_view key) const {
  if (std::ranges::any_of(excluded_folders_, [&](const std::string& folder) { return key.starts_with(folder); }))
    return true;
  // A table's folder also holds files whose rows were deleted or never committed.
  for (size_t start = 0; config_.format == FileFormat::kAuto && start < key.size();
       start = std::min(key.find('/', start), key.size()) + 1) {
    if (const std::string_view format = TableFormatMarkedBy(key.substr(start));
        !format.empty() && !IsIgnored(key.substr(0, start)) && !glob_ && !pattern_) {
      throw Error(
          ErrorKind::kConfig,
          "{} is a table in the format {}, and not plain files. Give exactly that path to read the table; to read its "
          "files as they are, give a glob, or the source's `pattern` or `format`",
          store_->Describe(key.substr(0, start)), format);
    }
  }
  return IsIgnored(key);
}

// Whether a folder lies where the pipeline itself writes. Symbolic links are resolved, as they give it two names.
bool FileFinder::LeadsToOurOwn(std::string_view folder) const {
  const Location resolved = store_->root().Child(folder).Resolved();
  return std::ranges::any_of(own_places_, [&](const Location& place) { return place.Contains(resolved); });
}

bool FileFinder::Selects(std::string_view key) const {
  return (!glob_ || RE2::FullMatch(AsUtf8(key), *glob_)) && (!pattern_ || RE2::PartialMatch(AsUtf8(key), *pattern_));
}

void FileFinder::Find(const std::string& start_after, const std::function<void(ObjectInfo)>& visit) const {
  if (!only_file_.empty()) {
    if (auto object = store_->Stat(only_file_); object && Selects(only_file_)) visit(std::move(*object));
    return;
  }
  const bool is_local = store_->root().is_local();
  std::vector<std::string> folders = {""};
  for (int level = 0; !folders.empty(); ++level) {
    const bool apart = is_local || (folders.size() < kFoldersToListApart && level < kLevelsToListApart);
    std::mutex mutex;
    std::vector<std::string> below;
    const auto add_folder = [&](std::string folder) {
      if (IsExcluded(folder) || (is_local && LeadsToOurOwn(folder))) return;
      const std::scoped_lock lock(mutex);
      below.push_back(std::move(folder));
    };
    ParallelFor(folders.size(), is_local ? runtime_.threads : kRequestConcurrency, [&](size_t i) {
      ListOptions options{.folder = folders[i], .start_after = start_after};
      if (apart) options.on_folder = add_folder;
      store_->List(options, [&](ObjectInfo object) {
        runtime_.ThrowIfStopped();
        if (!IsExcluded(object.key) && Selects(object.key)) visit(std::move(object));
      });
    });
    folders = std::move(below);
  }
}

}  // namespace lakefeed
