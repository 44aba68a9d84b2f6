#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lower/site.h"

/// cleave has only the strings that a model lists itself, such as a classifier's labels. A tensor of them is
/// a tensor of positions in that list, which ops can move but not compute with.
namespace cleave::lower {

/// Returns the strings at these positions of the list.
Item strings_at(Expr positions, const std::vector<std::string>& list);

/// Returns the strings as UTF-8 bytes along one more axis, padded with zeros.
Expr bytes_of_strings(const Item& strings);

/// Applies a rule that only moves elements to a first input of strings. It gives nothing for any other node.
std::optional<Items> move_strings(const Rule& rule, Site site);

}  // namespace cleave::lower
