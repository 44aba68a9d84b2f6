#include "cli/commands.h"

namespace cleave::cli {

api::Model load_model(const Arguments& arguments) {
  api::Model model = api::load_model(arguments.model, arguments.model_options);
  arguments.console.warn(model.warnings);
  return model;
}

void report_plan(const place::Plan& plan, const Console& console) {
  console.warn(plan.warnings);
  if (console.verbose) print_error(to_text(plan));
}

}  // namespace cleave::cli
