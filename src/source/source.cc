#include "source/source.h"

namespace lakefeed {

std::string BadRecord::Place() const { return line ? fmt::format("{}, line {}", file, *line) : file; }

}  // namespace lakefeed
