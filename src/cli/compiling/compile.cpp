#include <nlohmann/json.hpp>

#include "cli/compiling/commands.h"
#include "cli/progress.h"
#include "cli/signals.h"
#include "driver/compile_bundle.h"
#include "support/error.h"
#include "support/files/file.h"
#include "support/json_writer.h"
#include "support/text.h"

namespace cleave::cli {

void compile(const Arguments& arguments) {
  const driver::Model model = load_model(arguments);
  const driver::CompiledBundle bundle = with_progress(arguments.console, "Compiling", [&] {
    return driver::compile_bundle(model, arguments.session, {arguments.only_outputs, arguments.loop_values});
  });
  report_plan(bundle.plan, arguments.console);
  const std::string file = arguments.output.value().string();
  {
    const Uninterrupted writing;
    write_file(file, bundle.bytes);
  }
  arguments.console.result(
      fmt::format("wrote {}: {} for {}, with the cpu's code for {}\n", file,
                  format_bytes(std::ssize(bundle.bytes)), join(bundle.plan.devices, ", "), bundle.processor),
      format_json({{"file", file},
                   {"bytes", bundle.bytes.size()},
                   {"processor", bundle.processor},
                   {"variants", bundle.variant_count}}));
}

}  // namespace cleave::cli
