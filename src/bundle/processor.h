#pragma once

#include <string_view>

namespace cleave::bundle {

/// Rejects a level of x86-64, such as "x86-64-v3", whose instructions this processor lacks.
void require_processor(std::string_view level);

/// Returns whether this processor has what an extension needs, such as "x86-64-v4+avx512vnni".
bool runs_here(std::string_view needs);

}  // namespace cleave::bundle
