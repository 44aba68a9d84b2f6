#pragma once

#include "cli/commands.h"

namespace cleave::cli {

/// Fills `arguments` and gives the command that they are for, or null if it has shown the help or the
/// version.
Command parse_flags(int count, const char* const* words, Arguments& arguments);

}  // namespace cleave::cli
