#pragma once

#include <optional>
#include <string_view>

#include "lower/lower.h"
#include "lower/site.h"

/// Nodes whose op a plugin defines.
namespace cleave::lower {

/// The attributes that the node's op understands, as in a Rule, if a plugin defines it.
std::optional<std::string_view> custom_attributes(const graph::Node& node, const Options& options);

/// One Call, on the node's device. It is never folded, so no plugin's op runs before the model does.
Items lower_custom(const Site& site, runtime::CustomOps& ops);

}  // namespace cleave::lower
