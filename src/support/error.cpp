#include "support/error.h"

namespace cleave {

int Error::exit_code() const {
  switch (kind_) {
    case ErrorKind::Invalid:
    case ErrorKind::Unsupported: return 2;
    case ErrorKind::RunFailed: return 3;
    case ErrorKind::Interrupted: return 130;
    case ErrorKind::Bug: break;
  }
  return 70;
}

Error Error::at(std::string_view place) const { return {kind_, fmt::format("{}: {}", place, what())}; }

void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

}  // namespace cleave
