#include <algorithm>
#include <array>

#include "capi/boundary.h"
#include "capi/dlpack.h"
#include "capi/handles.h"
#include "support/number.h"
#include "support/text.h"

namespace cleave::capi {
namespace {

using Text = const std::string&;

session::NamedText assignment(Text text) {
  const std::size_t sign = text.find('=');
  if (sign == std::string::npos) reject("expected NAME=VALUE, but found '{}'", text);
  return {text.substr(0, sign), text.substr(sign + 1)};
}

bool truth(Text text) {
  if (text != "true" && text != "false") reject("expected true or false, but found '{}'", text);
  return text == "true";
}

template <typename Target>
struct Option {
  std::string_view name;
  void (*set)(Target&, Text);
};

using Loading = driver::ModelOptions;
using Running = session::SessionOptions;

constexpr auto kModelOptions = std::to_array<Option<Loading>>({
    {"function", [](Loading& to, Text text) { to.function = text; }},
    {"suffix", [](Loading& to, Text text) { to.suffix = text; }},
    {"weights", [](Loading& to, Text text) { to.weights.emplace_back(text); }},
    {"shape", [](Loading& to, Text text) { to.shapes.push_back(assignment(text)); }},
    {"fix", [](Loading& to, Text text) { to.fixed.push_back(assignment(text)); }},
});

constexpr auto kSessionOptions = std::to_array<Option<Running>>({
    {"config", [](Running& to, Text text) { to.plan.config = text; }},
    {"config-json", [](Running& to, Text text) { to.plan.config_json = text; }},
    {"device", [](Running& to, Text text) { to.plan.device = text; }},
    {"place", [](Running& to, Text text) { to.plan.places.push_back(text); }},
    {"depth", [](Running& to, Text text) { to.plan.depth = parse_positive(text, 1'000'000); }},
    {"profile", [](Running& to, Text text) { to.plan.profile = text; }},
    {"memory", [](Running& to, Text text) { to.plan.memory.push_back(text); }},
    {"plugin", [](Running& to, Text text) { to.plugins.push_back(text); }},
    {"fallback", [](Running& to, Text text) { to.plan.fallback = text; }},
    {"threads", [](Running& to, Text text) { to.threads = parse_positive(text, 1024); }},
    {"timeout", [](Running& to, Text text) { to.timeout.emplace(parse_positive(text, 1e9)); }},
    {"reference", [](Running& to, Text text) { to.reference = truth(text); }},
    {"any-size", [](Running& to, Text text) { to.any_size = truth(text); }},
    {"stats", [](Running& to, Text text) { to.stats = truth(text); }},
    {"trace", [](Running& to, Text text) { to.trace = truth(text); }},
});

[[noreturn]] void reject_unknown_option(Text name) {
  std::vector<std::string> names;
  names.reserve(kModelOptions.size() + kSessionOptions.size());
  for (const auto& option : kModelOptions) names.emplace_back(option.name);
  for (const auto& option : kSessionOptions) names.emplace_back(option.name);
  reject("there is no option '{}'.{}", name, suggest_nearest(name, names));
}

/// Returns whether the table has an option of this name.
template <typename Target, std::size_t Count>
bool try_set(const std::array<Option<Target>, Count>& table, Target& target, Text name, Text value) {
  const auto* option = std::ranges::find(table, name, &Option<Target>::name);
  if (option == table.end()) return false;
  located(fmt::format("option '{}'", name), [&] {
    if (value.empty()) reject("the value is empty");
    option->set(target, value);
  });
  return true;
}

void set_option(CleaveOptions& options, Text name, Text value) {
  if (try_set(kModelOptions, options.model, name, value)) {
    options.model_option = name;
  } else if (try_set(kSessionOptions, options.session, name, value)) {
    options.session_option = name;
  } else {
    reject_unknown_option(name);
  }
}

}  // namespace

const CleaveOptions& or_defaults(const CleaveOptions* options) {
  static const CleaveOptions kDefaults;
  return options != nullptr ? *options : kDefaults;
}

}  // namespace cleave::capi

using namespace cleave::capi;

CleaveError* cleave_options_create(CleaveOptions** options) {
  return produce(options, [] { return new CleaveOptions; });
}

CleaveError* cleave_options_set(CleaveOptions* options, const char* name, const char* value) {
  return guarded([&] {
    set_option(*required(options, "options"), required(name, "the option's name"),
               required(value, "the option's value"));
  });
}

CleaveError* cleave_options_fix(CleaveOptions* options, const char* input, const DLTensor* value) {
  return guarded([&] {
    cleave::located(fmt::format("the value of '{}'", required(input, "the input's name")), [&] {
      required(options, "options")->model.values.push_back({input, copy_of(*required(value, "it"))});
    });
    options->model_option = "fix";
  });
}

void cleave_options_release(CleaveOptions* options) { delete options; }
