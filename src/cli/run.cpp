#include <algorithm>
#include <set>

#include "cli/files.h"
#include "cli/open_session.h"
#include "cli/progress.h"
#include "cli/signals.h"
#include "cli/summary.h"
#include "formats/output_folder.h"
#include "inspect/dump.h"
#include "inspect/finite.h"
#include "support/error.h"
#include "support/files/file.h"
#include "tensor/files/npz.h"

namespace cleave::cli {
namespace {

/// The last call's outputs, and then what was dumped in it.
std::vector<NamedTensor> run_calls(session::Session& session, const Arguments& arguments) {
  const inspect::Outline outline(session.plan());
  std::vector<NamedTensor> dumped;
  if (arguments.check_finite || !arguments.dumps.empty()) {
    inspect::Watcher watcher(outline);
    located("--dump", [&] { dump_values(outline, arguments.dumps, watcher, dumped); });
    if (arguments.check_finite) check_finite(outline, watcher);
    session.watch(std::move(watcher).finish());
  }
  std::vector<NamedTensor> outputs;
  const auto calls = session::gather_calls(*session.plan().graph, arguments.inputs);
  const session::CallOptions options = prepare_calls(session, arguments);
  for (const std::vector<Tensor>& inputs : calls) {
    const Progress progress(arguments.console, "Compiling and running");
    dumped.clear();
    outputs = session.name_outputs(session.run(inputs, options), options.outputs);
  }
  std::ranges::move(session.state(), std::back_inserter(outputs));
  std::set<std::string> names;
  for (const NamedTensor& output : outputs) names.insert(output.name);
  std::ranges::copy_if(dumped, std::back_inserter(outputs),
                       [&](const NamedTensor& value) { return !names.contains(value.name); });
  return outputs;
}

}  // namespace

void run(const Arguments& arguments) {
  session::SessionOptions options = arguments.session;
  options.trace = arguments.trace.has_value();
  std::vector<formats::File> listings;
  std::optional<formats::WrittenFiles> emitted;
  if (arguments.emit) {
    emitted.emplace(*arguments.emit);
    options.listing = [&](const std::string& name, std::string text) {
      emitted->require_replaceable(name);
      listings.push_back({name, std::move(text)});
    };
  }
  session::Session session = open_session(arguments, options);
  const std::vector<NamedTensor> outputs = run_calls(session, arguments);
  arguments.console.warn(session.device_warnings());

  const std::string archive = arguments.output ? serialize_npz(outputs) : "";
  const std::string stats = arguments.stats ? to_json(session.stats()) : "";
  const std::string trace = arguments.trace ? session.trace() : "";
  std::vector<FileContent> files;
  if (arguments.output) files.push_back({*arguments.output, archive});
  if (arguments.stats) files.push_back({*arguments.stats, stats});
  if (arguments.trace) files.push_back({*arguments.trace, trace});
  {
    const Uninterrupted writing;
    emitted ? emitted->save(std::move(listings), files_read(arguments), files) : write_files(files);
  }
  arguments.console.result(arguments.console.json ? "" : as_text(outputs),
                           arguments.console.json ? as_json(outputs) : "");
}

}  // namespace cleave::cli
