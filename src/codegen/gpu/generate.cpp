#include "codegen/gpu/generate.h"

#include <utility>
#include <vector>

#include "codegen/gpu/function.h"
#include "codegen/gpu/scalar.h"
#include "codegen/gpu/schedule.h"

namespace cleave::codegen::gpu {
namespace {

using fmt::format;

Schedule choose_schedule(Body& body) {
  if (body.kernel().serial) return schedule_serial(body);
  if (std::optional<Schedule> tables = schedule_tables(body)) return *std::move(tables);
  if (std::optional<Schedule> tiles = schedule_tiles(body)) return *std::move(tiles);
  return schedule_rows(body);
}

std::vector<std::string> buffers_of(const kernel::Kernel& kernel, const Spelling& spelling) {
  std::vector<std::string> buffers;
  buffers.reserve(kernel.buffers.size());
  for (int i = 0; i < std::ssize(kernel.buffers); ++i) {
    buffers.push_back(format("{}{}{}* {} b{}", spelling.global, i < kernel.input_count ? "const " : "",
                             type_name(kernel.buffers[i]), spelling.unaliased, i));
  }
  return buffers;
}

}  // namespace

Function generate(const kernel::Kernel& kernel, Language language, std::string_view name, bool is_gated) {
  const Spelling& spelling = spelling_of(language);
  Source source;
  Body body(kernel, language, source);
  const Schedule schedule = choose_schedule(body);

  const Head head{name,     schedule.group_size, buffers_of(kernel, spelling), kernel.parameter_count,
                  is_gated, uses_float64(kernel)};
  write_function(source, language, head, [&] {
    if (schedule.groups == 0) return;
    if (is_gated) body.line("{}", kReturnIfClosed);
    body.let("group", spelling.group);
    body.line("const int thread = {};", spelling.thread);
    schedule.write();
  });
  return {source.text(), schedule.group_size, schedule.groups};
}

Dim count_groups(const kernel::Kernel& kernel) {
  Source unwritten;
  Body body(kernel, Language::Cuda, unwritten);
  return choose_schedule(body).groups;
}

}  // namespace cleave::codegen::gpu
