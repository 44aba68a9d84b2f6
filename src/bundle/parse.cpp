#include "bundle/container.h"
#include "bundle/contents.h"
#include "bundle/version_1.h"

namespace cleave::bundle {

Contents parse(const FileBytes& file) { return version_1::read(ContainerReader(file)); }

}  // namespace cleave::bundle
