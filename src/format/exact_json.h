#pragma once

#include "base/json_fwd.h"
#include "format/infer/shape.h"
#include "format/types.h"

// Types and shapes on their way to another process of the same release. Nothing is lost, and nothing is stored so.
namespace lakefeed {

Json ExactJson(const Type& type);
Type TypeFromExactJson(const Json& json);

Json ExactJson(const Shape& shape);
Shape ShapeFromExactJson(const Json& json);

}  // namespace lakefeed
