#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/units.h"

// What passes between the steps of work that is spread over machines: JSON, one object a line, with no credentials.
// Each `body` is JSON that only its maker reads.
namespace lakefeed {

// One task of a plan, as a worker receives it. A task's result is written with the same members.
struct Task {
  std::string plan;   // the id of the plan that it belongs to
  int64_t index = 0;  // its position among the plan's tasks
  int64_t bytes = 0;  // the size of its work
  std::string body;
};

// One step of work, divided into tasks that separate processes can run.
struct TaskPlan {
  std::string id;
  std::string step;         // the name of the step, such as "copy"
  std::string remark = {};  // for people
  int64_t splits = 0;
  std::string body = "null";
  std::vector<Task> tasks = {};

  void AddTask(int64_t bytes, std::string task_body) {
    tasks.push_back({id, static_cast<int64_t>(tasks.size()), bytes, std::move(task_body)});
  }
  // Prints the plan's own line, and then one line for each task.
  void WriteTo(const std::function<void(const std::string& line)>& print) const;
};

// The line that reports `body` as the result of `task`.
std::string ResultLine(const Task& task, std::string body);

// The settings by which work is divided into tasks.
struct TaskSizing {
  static constexpr int64_t kTasksMax = 30'000;

  int64_t workers = 1;        // how many tasks run at once
  int64_t task_bytes = kGiB;  // the size of work that one task should have

  // Groups consecutive pieces of work, of these sizes, into tasks of about equal work. Returns for each task the index
  // after its last piece.
  std::vector<size_t> Cut(const std::vector<int64_t>& sizes) const;
};

// Returns the tasks in these files, where "-" is standard input. Lines that are not tasks are skipped. Throws kConfig
// for a line that is damaged or of a newer version.
std::vector<Task> ReadTasks(const std::vector<std::string>& files);

// A plan and the results of all its tasks. `plan.tasks` is left empty; `results` has one body for each task, in order.
struct Harvest {
  // Reads a plan and its results from these files. If a task has several results, the first counts. Throws kConfig
  // unless there is exactly one plan, with results for all its tasks and for no others.
  static Harvest Read(const std::vector<std::string>& files);

  TaskPlan plan;
  std::vector<std::string> results = {};
};

}  // namespace lakefeed
