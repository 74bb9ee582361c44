#include "cli/command.h"

namespace lakefeed::cli {

int PrintSchema() {
  static constexpr unsigned char kSchema[] = {
#embed "../../docs/pipeline.schema.json"
  };
  PrintWhole({std::begin(kSchema), std::end(kSchema) - 1});  // without its last line break
  return 0;
}

}  // namespace lakefeed::cli
