#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "target/target.h"

namespace lakefeed::test {

// What the guarantees suite must know of one kind of target. A new kind joins it by a row in targets.cc.
struct TargetKind {
  std::string name;
  // With `forgetful`, the target checkpoints and cleans its history as eagerly as it can.
  void (*configure)(TargetConfig& config, bool forgetful);
  // The keys of the data files that a reader would see.
  std::vector<std::string> (*visible_files)(ObjectStore& store);
  // Whether writing this object is the atomic step of a commit.
  bool (*is_commit)(const std::string& path);
  // Does what an engine that does not commit conditionally may do to the object of a commit.
  void (*overwrite_commit)(const std::string& path);
};

const std::vector<TargetKind>& TargetKinds();

inline std::ostream& operator<<(std::ostream& out, const TargetKind& kind) { return out << kind.name; }

}  // namespace lakefeed::test
