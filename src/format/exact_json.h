#pragma once

#include "base/json_fwd.h"
#include "format/infer/shape.h"
#include "format/types.h"

// Types and shapes as JSON that loses nothing, for passing them to another process of the same release. This form is
// never stored.
namespace lakefeed {

Json ExactJson(const Type& type);
Type TypeFromExactJson(const Json& json);

Json ExactJson(const Shape& shape);
Shape ShapeFromExactJson(const Json& json);

}  // namespace lakefeed
