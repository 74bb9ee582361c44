#pragma once

#include "table/table.h"

namespace lakefeed::delta {

// A writer's marker is the version of its `txn` action.
std::unique_ptr<Table> Open(std::shared_ptr<ObjectStore> store, const Runtime& runtime);

}  // namespace lakefeed::delta
