#include "relocate/copy_steps.h"

#include <algorithm>

#include "base/json.h"

namespace lakefeed::relocate {
namespace {

uint64_t HashOf(const ObjectInfo& source, const Location& to) {
  return Hash64(fmt::format("{} {} {} {}", source.size, source.version, source.birth, to.ToString()));
}

Json BodyOf(const std::string& text, uint64_t move) {
  Json body = ParseJson(text);
  if (Member(body, "move") == move) return body;
  throw Error(ErrorKind::kConfig,
              "the plan was made for another move, or for a pipeline; give each step the same table, destination and "
              "flags");
}

}  // namespace

void AddCopyTasks(TaskPlan& plan, uint64_t move, const std::vector<CopyTask>& copies, const TaskSizing& sizing,
                  int64_t bytes_per_second) {
  plan.splits = std::ssize(copies);
  plan.body = DumpJson({{"move", move}});
  std::vector<int64_t> sizes;
  for (const CopyTask& copy : copies) sizes.push_back(copy.object.size);
  const std::vector<size_t> ends = sizing.Cut(sizes);
  const int64_t at_once = std::clamp<int64_t>(std::ssize(ends), 1, sizing.workers);
  const int64_t share = bytes_per_second == 0 ? 0 : std::max<int64_t>(bytes_per_second / at_once, 1);
  for (size_t next = 0; const size_t end : ends) {
    Json body = {{"move", move}, {"bytes_per_second", share}};
    int64_t bytes = 0;
    for (; next < end; bytes += sizes[next++]) body["copies"].push_back(copies[next].ToJson());
    plan.AddTask(bytes, DumpJson(body));
  }
}

CopyBundle CopyBundle::Decode(const std::string& body, uint64_t move) {
  const Json json = BodyOf(body, move);
  CopyBundle bundle{.bytes_per_second = json.at("bytes_per_second")};
  for (const Json& copy : json.at("copies")) bundle.copies.push_back(CopyTask::FromJson(copy));
  return bundle;
}

std::string CopyBundle::EncodeResults(const std::vector<std::optional<CopyResult>>& results) const {
  Json body = Json::array();
  for (size_t i = 0; i < copies.size(); ++i) {
    if (const auto& result = results[i])
      body.push_back({{"copy", HashOf(copies[i].object, copies[i].to)}, {"result", result->ToJson()}});
  }
  return DumpJson(body);
}

CheckedCopies::CheckedCopies(Harvest harvest, uint64_t move) {
  BodyOf(harvest.plan.body, move);
  for (std::string& body : harvest.results) {
    for (const Json& copy : ParseJson(std::exchange(body, {})))
      results_.emplace(copy.at("copy"), CopyResult::FromJson(copy.at("result")));
  }
}

const CopyResult* CheckedCopies::Find(const ObjectInfo& source, const Location& to) const {
  const auto found = results_.empty() ? results_.end() : results_.find(HashOf(source, to));
  return found == results_.end() ? nullptr : &found->second;
}

}  // namespace lakefeed::relocate
