#include "bundle/container.h"
#include "bundle/contents.h"
#include "bundle/version_1.h"
#include "support/error.h"

namespace cleave::bundle {

Contents parse(const FileBytes& file) {
  const ContainerReader container(file);
  std::string_view rest;
  Contents contents = version_1::read(container, rest);
  if (container.version() == 1) return contents;

  // Version 2 is version 1 with more kinds of step, followed by the orders of the caches and by one byte for
  // each state.
  std::vector<graph::Carried>& state = contents.outline.state;
  if (rest.size() != state.size())
    reject("the bundle is damaged: it has {} flags for {} states", rest.size(), state.size());
  for (std::size_t i = 0; i < state.size(); ++i) state[i].keep_if_empty = rest[i] != 0;
  return contents;
}

}  // namespace cleave::bundle
