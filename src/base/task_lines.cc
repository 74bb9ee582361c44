#include "base/task_lines.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <ranges>
#include <system_error>

#include "base/checksum.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "base/version.h"

namespace lakefeed {
namespace {

constexpr int kLineVersion = 1;
// Each task writes files of its own, so a task gets at least kTaskBytesMin, lest little work make many small files.
// Starting on a piece costs about as much as reading kPieceOverheadBytes.
constexpr int64_t kTaskBytesMin = 16 * kMiB;
constexpr int64_t kPieceOverheadBytes = 32 * kKiB;
constexpr size_t kTasksNamedMax = 10;

std::string ChecksumOfLine(const Json& line) {
  const std::string head = DumpJson({line.at("event"), line.at("plan"), Member(line, "task"), Member(line, "tasks")});
  return fmt::format("{:016x}", Hash64(head) ^ Hash64(line.at("body").get_ref<const std::string&>()));
}

std::string Seal(Json line) {
  line["version"] = kLineVersion;
  line["checksum"] = ChecksumOfLine(line);
  return DumpJson(line);
}

std::string LineOf(const char* event, Task task) {
  return Seal({{"event", event},
               {"plan", task.plan},
               {"task", task.index},
               {"bytes", task.bytes},
               {"body", std::move(task.body)}});
}

Task TaskIn(const Json& line) { return {line.at("plan"), line.at("task"), line.at("bytes"), line.at("body")}; }

void VisitLine(const std::string& text, const std::function<void(const Json&)>& visit) {
  const Json line = ParseJson(text);
  const std::string event = line.at("event");
  if (event != "plan" && event != "task" && event != "result") return;
  RequireKnownVersion("a " + event, line.at("version"), kLineVersion);
  if (line.at("checksum") != ChecksumOfLine(line)) throw DamagedFile("its checksum is wrong");
  visit(line);
}

void VisitLines(const std::vector<std::string>& files, const std::function<void(const Json&)>& visit) {
  for (const std::string& name : files) {
    std::ifstream file(name == "-" ? "/dev/stdin" : name);
    int64_t number = 0;
    const auto refuse = [&](std::string_view cause) {
      throw Error(ErrorKind::kConfig, "{}, line {}: {}; pass each line on as lakefeed printed it", name, number, cause);
    };
    for (std::string text; std::getline(file, text);) {
      ++number;
      try {
        if (!Trim(text).empty()) VisitLine(text, visit);
      } catch (const Json::exception&) {
        refuse("this is not a whole plan, task or result");
      } catch (const DamagedFile& damage) {
        refuse(damage.what());
      }
    }
    if (!file.eof())
      throw Error(ErrorKind::kConfig, "cannot read {}: {}", name, std::generic_category().message(errno));
  }
}

}  // namespace

void TaskPlan::WriteTo(const std::function<void(const std::string&)>& print) const {
  int64_t bytes = 0;
  for (const Task& task : tasks) bytes += task.bytes;
  print(Seal({{"event", "plan"},
              {"plan", id},
              {"step", step},
              {"note", remark.empty() ? Json() : Json(remark)},
              {"tasks", tasks.size()},
              {"splits", splits},
              {"bytes", bytes},
              {"body", body}}));
  for (const Task& task : tasks) print(LineOf("task", task));
}

std::string ResultLine(const Task& task, std::string body) {
  return LineOf("result", {task.plan, task.index, task.bytes, std::move(body)});
}

std::vector<size_t> TaskSizing::Cut(const std::vector<int64_t>& sizes) const {
  int64_t work = 0;
  for (const int64_t bytes : sizes) work += bytes + kPieceOverheadBytes;
  const auto parts_of = [](int64_t whole, int64_t part) { return whole / part + (whole % part > 0 ? 1 : 0); };
  // The number of tasks is a multiple of the number of workers, so that none is idle during the last wave.
  const int64_t in_waves = parts_of(parts_of(work, task_bytes), workers) * workers;
  int64_t left =
      std::min({in_waves, parts_of(work, std::min(task_bytes, kTaskBytesMin)), std::ssize(sizes), kTasksMax});
  std::vector<size_t> ends;
  for (size_t end = 0; left > 0; --left) {
    const int64_t rest = work - work / left;
    do {
      work -= sizes[end++] + kPieceOverheadBytes;
    } while (end + left <= sizes.size() && work - (sizes[end] + kPieceOverheadBytes) / 2 >= rest);
    ends.push_back(end);
  }
  return ends;
}

std::vector<Task> ReadTasks(const std::vector<std::string>& files) {
  std::vector<Task> tasks;
  VisitLines(files, [&](const Json& line) {
    if (line["event"] == "task") tasks.push_back(TaskIn(line));
  });
  return tasks;
}

Harvest Harvest::Read(const std::vector<std::string>& files) {
  Harvest harvest;
  TaskPlan& plan = harvest.plan;
  int64_t tasks = 0;
  std::map<std::pair<std::string, int64_t>, std::string> results;
  VisitLines(files, [&](const Json& line) {
    if (line["event"] == "result") results.try_emplace({line["plan"], line.at("task")}, line["body"]);
    if (line["event"] != "plan") return;
    if (!plan.id.empty() && line["plan"] != plan.id) throw Error(ErrorKind::kConfig, "there are two plans; give one");
    plan = {.id = line["plan"], .step = line.at("step"), .body = line["body"]};
    tasks = line.at("tasks");
  });
  if (plan.id.empty()) throw Error(ErrorKind::kConfig, "there is no plan; give its line beside the results");
  std::vector<std::string> missing;
  for (int64_t index = 0; index < tasks; ++index) {
    auto result = results.extract({plan.id, index});
    result ? harvest.results.push_back(std::move(result.mapped())) : missing.push_back(std::to_string(index));
  }
  if (!results.empty()) {
    throw Error(ErrorKind::kConfig, "a result is stale: it belongs to the plan {}, and not to {}; leave it out",
                results.begin()->first.first, plan.id);
  }
  if (missing.empty()) return harvest;
  throw Error(ErrorKind::kConfig, "the results are incomplete: {} of {} have none ({}{}); run those, and commit again",
              missing.size(), CountOf(tasks, "task"),
              Join({std::from_range, missing | std::views::take(kTasksNamedMax)}, ", "),
              missing.size() > kTasksNamedMax ? " and more" : "");
}

}  // namespace lakefeed
