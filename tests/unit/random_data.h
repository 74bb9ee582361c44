#pragma once

#include <string>

#include "format/types.h"
#include "support.h"

namespace lakefeed::test {

// A schema with every kind of type, nested a few levels deep.
Schema RandomSchema(Dice& dice);

// A record for the schema, on one line. With `oddities`, about one part in that many is irregular: a key
// out of order, absent, repeated, unknown or in another case, a value of another type, or white space.
std::string RandomRecord(Dice& dice, const Schema& schema, int oddities);

}  // namespace lakefeed::test
