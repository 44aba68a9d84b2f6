#include "codegen/gpu/function.h"

#include <algorithm>

#include "support/text.h"

namespace cleave::codegen::gpu {

bool uses_float64(const kernel::Kernel& kernel) {
  return std::ranges::count(kernel.buffers, DType::F64) != 0 ||
         std::ranges::count(kernel.exprs, DType::F64, &kernel::Expr::type) != 0;
}

void write_function(Source& source, Language language, const Head& head, FunctionRef<void()> inside) {
  const Spelling& spelling = spelling_of(language);
  std::vector<std::string> arguments = head.buffers;
  arguments.push_back(fmt::format("{}i32* status", spelling.global));
  if (head.is_gated) arguments.push_back(fmt::format("{}const i64* gate", spelling.global));
  arguments.emplace_back("i64 first_fault");
  for (int i = 0; i < head.parameter_count; ++i) arguments.push_back(fmt::format("i64 s{}", i));

  source.line("");
  if (language == Language::OpenCL && head.uses_float64) {
    source.line(
        "#ifndef cl_khr_fp64\n#error This device has no float64. Place the region on the CPU.\n#endif");
  }
  source.line(fmt::runtime(spelling.kernel), head.group_size);
  source.block(fmt::format("{}({})", head.name, join(arguments, ", ")), [&] {
    source.declare_here();
    inside();
  });
}

}  // namespace cleave::codegen::gpu
