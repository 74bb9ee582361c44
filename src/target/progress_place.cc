#include "target/progress_place.h"

#include "base/json.h"
#include "base/log.h"

namespace lakefeed {
namespace {

constexpr std::string_view kOwnerKey = "owner.json";
constexpr std::string_view kProbeKey = "probe";

// A place in or beside the table is recorded from there, so that it survives a move.
std::string Spell(const Location& root, const Location& table) {
  if (table.Contains(root)) return table.RelativePath(root);
  return root.Parent() == table.Parent() ? fmt::format("../{}", root.Name()) : root.ToString();
}

Location Resolve(const std::string& recorded, const Location& table) {
  if (recorded.starts_with("../")) return table.Parent().Child(recorded.substr(3));
  return recorded.starts_with('/') || recorded.contains("://") ? Location::Parse(recorded) : table.Child(recorded);
}

bool IsEmpty(ObjectStore& store) {
  bool is_empty = true;
  store.List({.on_folder = [&](const std::string&) { is_empty = false; }, .keys_only = true}, [](const ObjectInfo&) {});
  return is_empty;
}

class Finder {
 public:
  Finder(const TargetConfig& config, const std::string& pipeline, Table& table, const Runtime& runtime)
      : config_(config),
        pipeline_(pipeline),
        property_("lakefeed.state-path." + pipeline),
        table_(table),
        home_(table.location()),
        runtime_(runtime) {}

  ProgressPlace Find(bool may_write) {
    const Location inside = home_.Child(kProgressFolder);
    std::optional<Location> used;
    if (const auto recorded = table_.Property(property_)) used = Resolve(*recorded, home_);
    if (!used && table_.MarkerOf(pipeline_)) used = inside;
    if (config_.state_path) return Configured(*config_.state_path, used, may_write);
    if (used) return {.store = Open(*used)};
    if (!config_.has_catalog()) return {.store = Open(inside)};
    if (home_.empty()) return {};
    const Location beside = home_.Parent().Child(fmt::format("{}-{}", kProgressFolder, home_.Name()));
    if (!home_.path().empty() && CanUse(beside, may_write)) return {table_.StoreAt(Own(beside)), Record(beside)};
    if (table_.must_be_created()) return {};
    if (may_write) {
      Warn(
          "cannot write beside the table {}, so progress is kept inside it, in {}, where orphan removal may delete "
          "it; set `state_path` to a place that you can write",
          config_.table, inside.ToString());
    }
    return {Open(inside), Record(inside)};
  }

 private:
  Location Own(const Location& root) const { return root.Child(PathName(pipeline_)); }

  std::map<std::string, std::string> Record(const Location& root) const { return {{property_, Spell(root, home_)}}; }

  // What a catalog lends seldom reaches far from its table.
  std::shared_ptr<ObjectStore> Open(const Location& root) const {
    if (home_.Contains(root) || root.Name() == fmt::format("{}-{}", kProgressFolder, home_.Name()))
      return table_.StoreAt(Own(root));
    try {
      return runtime_.Open(Own(root), config_.storage);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kConfig) throw;
      return table_.StoreAt(Own(root));
    }
  }

  bool CanUse(const Location& root, bool may_write) const {
    try {
      const auto store = table_.StoreAt(Own(root));
      if (!IsEmpty(*store) || !may_write) return true;
      store->Put(kProbeKey, "");
      store->Delete(kProbeKey);
      return true;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kConfig) throw;
      return false;
    }
  }

  ProgressPlace Configured(const Location& root, const std::optional<Location>& used, bool may_write) const {
    const auto store = Open(root);
    if (used && used != root && IsEmpty(*store)) {
      throw Error(ErrorKind::kConfig,
                  "the progress of the pipeline '{}' is in {}; to use this `state_path`, stop the pipeline and move "
                  "that folder to {}",
                  pipeline_, Own(*used).ToString(), store->root().ToString());
    }
    // Two pipelines in one folder would clean away each other's progress.
    if (!used && may_write &&
        !CreateObject(*store, kOwnerKey, DumpJson({{"version", 1}, {"target", config_.Describe()}}))) {
      throw Error(ErrorKind::kConfig,
                  "{} holds the progress of a pipeline that writes to another table; choose another `state_path` or "
                  "`name`",
                  store->root().ToString());
    }
    return {store, Record(root)};
  }

  const TargetConfig& config_;
  const std::string& pipeline_;
  std::string property_;
  Table& table_;
  Location home_;
  const Runtime& runtime_;
};

}  // namespace

ProgressPlace FindProgressPlace(const TargetConfig& config, const std::string& pipeline, Table& table, bool may_write,
                                const Runtime& runtime) {
  return Finder(config, pipeline, table, runtime).Find(may_write);
}

}  // namespace lakefeed
