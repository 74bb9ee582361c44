#include "table/history.h"

namespace lakefeed {

void CommitRun::Add(TableCommit commit) {
  const int64_t files_before = files;
  for (std::vector<DataFile>* const list : {&commit.removed, &commit.added, &commit.feed}) {
    std::erase_if(*list, [](const DataFile& file) { return file.rows == 0; });
    files += std::ssize(*list);
    for (const DataFile& file : *list) bytes += file.bytes;
  }
  if (files > files_before) commits.push_back(std::move(commit));
}

bool CommitRun::Reaches(const RunLimits& limits) const {
  return std::ssize(commits) >= limits.commits || bytes >= limits.bytes || files >= limits.files;
}

}  // namespace lakefeed
