#include "bundle/processor.h"

#include <string>

#include "support/error.h"

namespace cleave::bundle {
namespace {

/// Empty on another architecture. The names of the levels sort as the levels do.
std::string_view level_here() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("x86-64-v4")) return "x86-64-v4";
  if (__builtin_cpu_supports("x86-64-v3")) return "x86-64-v3";
  return __builtin_cpu_supports("x86-64-v2") ? "x86-64-v2" : "x86-64";
#else
  return "";
#endif
}

/// A feature that this release does not know counts as missing.
bool has_feature(std::string_view feature) {
#ifdef __x86_64__
  if (feature == "+avx512vnni") return __builtin_cpu_supports("avx512vnni");
  if (feature == "+avxvnni") return __builtin_cpu_supports("avxvnni");
#endif
  return feature.empty();
}

}  // namespace

bool runs_here(std::string_view needs) {
  const std::string_view level = needs.substr(0, needs.find('+'));
  return level <= level_here() && has_feature(needs.substr(level.size()));
}

void require_processor(std::string_view level) {
  const std::string_view here = level_here();
  if (here.empty())
    unsupported("the bundle was compiled for {}, but this processor is of another architecture", level);
  if (level > here) {
    unsupported(
        "the bundle was compiled for a processor with the features of {0}, but this one is {1}; compile it "
        "with CLEAVE_CPU={1}",
        level, here);
  }
}

}  // namespace cleave::bundle
