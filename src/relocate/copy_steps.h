#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/task_lines.h"
#include "relocate/copy_task.h"

// Encodes the plan, tasks and results of a relocation whose copies run in separate processes. Each `move` parameter is
// a fingerprint of the relocation's request. A plan or task with another fingerprint is refused with kConfig.
namespace lakefeed::relocate {

// Divides `copies` into tasks and adds them to `plan`. The tasks that can run at once get equal shares of
// `bytes_per_second`; 0 means no limit.
void AddCopyTasks(TaskPlan& plan, uint64_t move, const std::vector<CopyTask>& copies, const TaskSizing& sizing,
                  int64_t bytes_per_second);

// The copies that one task makes.
struct CopyBundle {
  // Decodes a task's body, as AddCopyTasks wrote it. Throws kConfig if the task belongs to another relocation.
  static CopyBundle Decode(const std::string& body, uint64_t move);
  // Returns the body of the task's result. `results` has an entry for each of `copies`, which is empty if the source
  // was removed or replaced.
  std::string EncodeResults(const std::vector<std::optional<CopyResult>>& results) const;

  std::vector<CopyTask> copies;
  int64_t bytes_per_second = 0;  // this task's share of the speed limit; 0 means no limit
};

// The copies that tasks have made and checked.
class CheckedCopies {
 public:
  CheckedCopies() = default;
  // Reads the results of a plan's tasks. Throws kConfig if the plan belongs to another relocation.
  CheckedCopies(Harvest harvest, uint64_t move);

  // The result of the task that copied exactly this version of `source` to `to`, or null if no task did.
  const CopyResult* Find(const ObjectInfo& source, const Location& to) const;

 private:
  std::unordered_map<uint64_t, CopyResult> results_;  // by a hash of the source's version and the destination
};

}  // namespace lakefeed::relocate
