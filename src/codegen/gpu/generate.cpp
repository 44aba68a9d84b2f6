#include "codegen/gpu/generate.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "codegen/gpu/scalar.h"
#include "codegen/gpu/schedule.h"
#include "support/text.h"

namespace cleave::codegen::gpu {
namespace {

using fmt::format;

Schedule choose_schedule(Body& body) {
  if (body.kernel().serial) return schedule_serial(body);
  if (std::optional<Schedule> tables = schedule_tables(body)) return *std::move(tables);
  if (std::optional<Schedule> tiles = schedule_tiles(body)) return *std::move(tiles);
  return schedule_rows(body);
}

std::string arguments_of(const kernel::Kernel& kernel, const Spelling& spelling) {
  std::vector<std::string> arguments;
  arguments.reserve(kernel.buffers.size() + 1 + kernel.parameter_count);
  for (int i = 0; i < std::ssize(kernel.buffers); ++i) {
    arguments.push_back(format("{}{}{}* {} b{}", spelling.global, i < kernel.input_count ? "const " : "",
                               type_name(kernel.buffers[i]), spelling.unaliased, i));
  }
  arguments.push_back(format("{}i32* status, i64 first_fault", spelling.global));
  for (int i = 0; i < kernel.parameter_count; ++i) arguments.push_back(format("i64 s{}", i));
  return join(arguments, ", ");
}

bool uses_float64(const kernel::Kernel& kernel) {
  return std::ranges::count(kernel.buffers, DType::F64) != 0 ||
         std::ranges::count(kernel.exprs, DType::F64, &kernel::Expr::type) != 0;
}

}  // namespace

Function generate(const kernel::Kernel& kernel, Language language, std::string_view name) {
  const Spelling& spelling = spelling_of(language);
  Source source;
  Body body(kernel, language, source);
  const Schedule schedule = choose_schedule(body);

  source.line("");
  if (language == Language::OpenCL && uses_float64(kernel)) {
    source.line(
        "#ifndef cl_khr_fp64\n#error This device has no float64. Place the region on the CPU.\n#endif");
  }
  source.line(fmt::runtime(spelling.kernel), schedule.group_size);
  source.block(format("{}({})", name, arguments_of(kernel, spelling)), [&] {
    if (schedule.groups == 0) return;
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
