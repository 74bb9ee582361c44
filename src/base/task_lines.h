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

// A task, or its result.
struct Task {
  std::string plan;  // its id
  int64_t index = 0;
  int64_t bytes = 0;
  std::string body;
};

struct TaskPlan {
  std::string id;
  std::string step;
  std::string remark = {};  // for people
  int64_t splits = 0;
  std::string body = "null";
  std::vector<Task> tasks = {};

  void AddTask(int64_t bytes, std::string task_body) {
    tasks.push_back({id, static_cast<int64_t>(tasks.size()), bytes, std::move(task_body)});
  }
  // Its own line, and then one for each task.
  void WriteTo(const std::function<void(const std::string& line)>& print) const;
};

std::string ResultLine(const Task& task, std::string body);

// How work is divided.
struct TaskSizing {
  static constexpr int64_t kTasksMax = 30'000;

  int64_t workers = 1;  // that run at once
  int64_t task_bytes = kGiB;

  // Cuts pieces of these sizes into runs of about equal work, and gives the end of each run.
  std::vector<size_t> Cut(const std::vector<int64_t>& sizes) const;
};

// Gives the tasks in these files, where "-" is standard input. Other lines of ours are passed over. Throws kConfig for
// a line that is damaged or of a newer version.
std::vector<Task> ReadTasks(const std::vector<std::string>& files);

// A plan without its tasks, and the body of one result for each of those.
struct Harvest {
  // Takes the first result of each task. Throws kConfig unless there is one plan, and results for all its tasks and no
  // others.
  static Harvest Read(const std::vector<std::string>& files);

  TaskPlan plan;
  std::vector<std::string> results = {};
};

}  // namespace lakefeed
