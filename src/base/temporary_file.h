#pragma once

#include <string>

namespace lakefeed {

// The folder for temporary files: TMPDIR if that is a folder, and otherwise /tmp.
std::string TemporaryFolder();

// Creates a file in TemporaryFolder() that has no name, and so disappears with the process. Returns its descriptor,
// which the caller closes, or -1 with errno set.
int OpenTemporaryFile();

// Whether a library's message quotes the system's words for a full disk, or for too many open files.
bool TellsOfShortage(std::string_view message);

}  // namespace lakefeed
