#pragma once

#include <map>
#include <string>

#include "format/infer/shape.h"
#include "format/types.h"

namespace lakefeed {

struct Inference {
  Schema schema;
  // By dotted path: what a column does that its user may not expect, and what settles it.
  std::map<std::string, std::string> doubts;
};

// `known`, whose types never change, and then an open field for each key of `records`, at any depth,
// that it lacks. A key that has shown no type yet is left out.
Inference InferSchema(Schema known, const Shape& records);

}  // namespace lakefeed
