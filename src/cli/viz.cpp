#include "cli/commands.h"
#include "cli/signals.h"
#include "support/file.h"
#include "support/json.h"

namespace cleave::cli {

void viz(const Arguments& arguments) {
  const std::filesystem::path& path = arguments.output.value();
  const draw::Format format = draw::format_of(path);
  runtime::Plugins plugins(arguments.session.plugins);
  const place::Plan plan = api::plan_model(load_model(arguments), arguments.session.plan, plugins);
  report_plan(plan, arguments.console);
  arguments.console.warn(plan.missing);
  const std::string picture = draw::draw(plan, arguments.level, format);
  const Uninterrupted writing;
  write_file(path, picture);
  arguments.console.result("", json_object({{"file", json_string(path.string())}}));
}

}  // namespace cleave::cli
