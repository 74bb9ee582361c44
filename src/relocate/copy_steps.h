#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/task_lines.h"
#include "relocate/copy_task.h"

// The bodies of a relocation's plan, tasks and results. `move` tells one relocation from another, and a body of another
// is refused with kConfig.
namespace lakefeed::relocate {

// Adds the copies to a plan. Its workers share the speed, of which 0 is no limit.
void AddCopyTasks(TaskPlan& plan, uint64_t move, const std::vector<CopyTask>& copies, const TaskSizing& sizing,
                  int64_t bytes_per_second);

// One task's copies.
struct CopyBundle {
  static CopyBundle Decode(const std::string& body, uint64_t move);
  // Takes a result for each, or nothing where its source was gone.
  std::string EncodeResults(const std::vector<std::optional<CopyResult>>& results) const;

  std::vector<CopyTask> copies;
  int64_t bytes_per_second = 0;
};

// The copies that tasks have made and checked.
class CheckedCopies {
 public:
  CheckedCopies() = default;
  CheckedCopies(Harvest harvest, uint64_t move);

  // Null unless one was made of this very object.
  const CopyResult* Find(const ObjectInfo& source, const Location& to) const;

 private:
  std::unordered_map<uint64_t, CopyResult> results_;  // by a hash of both
};

}  // namespace lakefeed::relocate
