#include "cli/flags.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>

#include "support/error.h"
#include "support/number.h"
#include "support/text.h"

namespace cleave::cli {
namespace {

using Take = std::function<void(const std::string&)>;

/// Every option is taken as text, so that each is checked, and refused, in the same words.
CLI::Option* option(CLI::App& app, const std::string& names, const std::string& type, const std::string& help,
                    const Take& take) {
  const auto take_all = [=](const CLI::results_t& values) {
    for (const std::string& value : values) located(names.substr(names.find(',') + 1), [&] { take(value); });
    return true;
  };
  return app.add_option(names, CLI::callback_t(take_all), help)->type_name(type);
}

void repeatable(CLI::Option* option) { option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll); }

void flag(CLI::App& app, const std::string& names, const std::string& help, bool& target) {
  app.add_flag_callback(names, [&target] { target = true; }, help);
}

template <typename Target>
Take into(Target& target) {
  return [&target](const std::string& text) {
    if (text.empty()) reject("the value is empty");
    target = text;
  };
}

template <typename Item>
Take onto(std::vector<Item>& list) {
  return [&list](const std::string& text) { list.emplace_back(text); };
}

Take onto(std::vector<session::NamedText>& list) {
  return [&list](const std::string& text) {
    const std::size_t sign = text.find('=');
    if (sign == std::string::npos) reject("expected NAME=VALUE, but found '{}'", text);
    list.push_back({text.substr(0, sign), text.substr(sign + 1)});
  };
}

/// The option names a file that the command reads.
Take read(Arguments& to, const Take& take) {
  return [&to, take](const std::string& text) {
    take(text);
    to.reads.emplace_back(text);
  };
}

/// The option gives a value, which may be a file that the command reads.
Take read_value(Arguments& to, std::vector<session::NamedText>& list) {
  return [&to, &list](const std::string& text) {
    onto(list)(text);
    if (session::names_file(list.back().text)) to.reads.emplace_back(list.back().text);
  };
}

/// The option names a file or a folder that the command writes.
Take written(Arguments& to, const std::string& flag, std::optional<std::filesystem::path>& target) {
  return [&to, flag, &target](const std::string& text) {
    into(target)(text);
    to.writes.push_back({flag, text});
  };
}

double seconds(const std::string& text) { return parse_positive(text, 1e9); }

double tolerance(const std::string& text) {
  double number = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr == end && number >= 0 && std::isfinite(number))
    return number;
  reject("expected a number that is at least 0, but found '{}'", text);
}

void add_console_flags(CLI::App& app, Arguments& to) {
  flag(app, "--json", "Print one JSON object and nothing else", to.console.json);
  flag(app, "-q,--quiet", "Print only errors", to.console.quiet);
  flag(app, "-v,--verbose", "Also print the plan that is used, on stderr", to.console.verbose);
}

void add_plugin_flag(CLI::App& app, Arguments& to) {
  repeatable(option(app, "--plugin", "FILE_OR_NAME", "Load a plugin", onto(to.session.plugins)));
}

void add_model_flags(CLI::App& app, Arguments& to) {
  driver::ModelOptions& model = to.model_options;
  option(app, "MODEL", "PATH", "ONNX, .pt2, Relay, Relax, JSON or a decoder's folder", into(to.model))
      ->required();
  option(app, "--function", "NAME", "Use this function instead of main", into(model.function));
  option(app, "--suffix", "NAME", "Use a folder's files *_NAME.onnx", into(model.suffix));
  repeatable(option(app, "--weights", "FILE", "Make inputs constant, from .npz, .safetensors or .params",
                    read(to, onto(model.weights))));
  repeatable(option(app, "--shape", "NAME=1x576", "Pin an input's shape", onto(model.shapes)));
  repeatable(option(app, "--fix", "NAME=JSON", "Pin an input's value", read_value(to, model.fixed)));
}

void add_placement_flags(CLI::App& app, Arguments& to) {
  plan::PlanOptions& plan = to.session.plan;
  option(app, "-c,--config", "FILE", "Assign devices from a JSON file", read(to, into(plan.config)));
  option(app, "-d,--device", "DEVICE", "The default device: cpu, gpu, cuda:N, opencl:N or auto",
         into(plan.device));
  repeatable(
      option(app, "--place", "PATTERN=DEVICE", "Put the matching regions on a device", onto(plan.places)));
  option(app, "--profile", "FILE", "Plan for the devices that FILE describes", read(to, into(plan.profile)));
  repeatable(option(app, "--memory", "DEVICE=6GiB", "Cap a device's memory", onto(plan.memory)));
  add_plugin_flag(app, to);
  option(app, "--fallback", "DELEGATE", "Run the ops that cleave lacks on this delegate",
         into(plan.fallback));
}

void add_depth_flag(CLI::App& app, Arguments& to) {
  option(app, "--depth", "N", "Keep branches and bodies at this depth whole",
         [&](const std::string& text) { to.session.plan.depth = parse_positive(text, 1'000'000); });
}

void add_format_flag(CLI::App& app, Arguments& to, const std::string& help) {
  option(app, "--format", "FORMAT", help, [&](const std::string& text) {
    to.format = formats::format_with_extension("." + text);
    if (!to.format) reject("expected json, onnx, relay or relax, but found '{}'", text);
  });
}

void add_input_flags(CLI::App& app, Arguments& to) {
  repeatable(option(app, "--inputs", "FILE.npz", "The inputs of one call", read(to, onto(to.inputs.files))));
  repeatable(option(app, "--input", "NAME=FILE.npy|JSON", "One input", read_value(to, to.inputs.values)));
  flag(app, "--random-inputs", "Fill the other inputs from a fixed seed", to.inputs.random);
  option(app, "--threads", "N", "Use this many threads (default: one for each available core)",
         [&](const std::string& text) { to.session.threads = parse_positive(text, 1024); });
  option(app, "--timeout", "SECONDS", "Fail a call that takes longer",
         [&](const std::string& text) { to.session.timeout.emplace(seconds(text)); });
}

void add_call_flags(CLI::App& app, Arguments& to) {
  add_input_flags(app, to);
  flag(app, "--reference", "Use the interpreter", to.session.reference);
}

void add_output_flags(CLI::App& app, Arguments& to) {
  repeatable(
      option(app, "--only-output", "NAME", "Compute only the outputs named so", onto(to.only_outputs)));
  flag(app, "--prepare", "Compile for all open sizes before the first call", to.prepares);
}

std::string example_section(std::string_view example) { return fmt::format("Example:\n  {}", example); }

/// This gives a better error than the parser, which would only say that a word was not expected.
void reject_unknown_command(const ProgramSyntax& program, std::string_view word) {
  std::vector<std::string> names;
  for (const CommandSyntax& syntax : program.commands) {
    if (word == syntax.name || word.starts_with('-')) return;
    names.emplace_back(syntax.name);
  }
  reject("there is no command '{}'.{} The commands are {}", word, suggest_nearest(word, names),
         join(names, ", "));
}

void reject_leftovers(const CLI::App& app) {
  const std::vector<std::string> words = app.remaining();
  if (words.empty()) return;
  std::vector<std::string> names;
  for (const CLI::Option* known : app.get_options()) names.push_back(known->get_name());
  if (!words[0].starts_with('-'))
    reject("unexpected '{}'; see `{} {} --help`", words[0], app.get_parent()->get_name(), app.get_name());
  reject("{} has no option '{}'.{}", app.get_name(), words[0], suggest_nearest(words[0], names));
}

}  // namespace

void add_partition(CLI::App& app, Arguments& to) {
  option(app, "-o,--output", "DIR", "Write plan.json and each region as a model",
         written(to, "-o", to.output));
  add_format_flag(app, to, "The format of the region files (default: the model's)");
  flag(app, "--modules", "List the modules, with their costs and patterns", to.modules);
  add_depth_flag(app, to);
  add_input_flags(app, to);
  add_model_flags(app, to);
  add_placement_flags(app, to);
}

void add_viz(CLI::App& app, Arguments& to) {
  option(app, "-o,--output", "FILE", "An .html page, or a .svg, .png, .pdf or .dot picture",
         written(to, "-o", to.output))
      ->required();
  option(app, "--trace", "FILE", "Show a run in the page, from `cleave run --trace`",
         read(to, into(to.trace)));
  option(app, "--level", "LEVEL", "What gets a box: overview (default), regions, modules or nodes",
         [&](const std::string& text) { to.level = draw::level_named(text); });
  add_depth_flag(app, to);
  add_input_flags(app, to);
  add_model_flags(app, to);
  add_placement_flags(app, to);
}

void add_run(CLI::App& app, Arguments& to) {
  option(app, "-o,--output", "FILE.npz", "Save the last call's outputs", written(to, "-o", to.output));
  option(app, "--stats", "FILE", "Save what ran where, as JSON", written(to, "--stats", to.stats));
  option(app, "--trace", "FILE", "Save a timeline, which Perfetto opens", written(to, "--trace", to.trace));
  repeatable(option(app, "--dump", "PATTERN",
                    "Add these values, nodes or regions to the outputs, per iteration", onto(to.dumps)));
  flag(app, "--check-finite", "Fail at the first node that yields NaN or infinity", to.check_finite);
  option(app, "--emit", "DIR", "Save the IR after each pass, and the generated code",
         written(to, "--emit", to.emit));
  add_output_flags(app, to);
  add_call_flags(app, to);
  add_model_flags(app, to);
  add_placement_flags(app, to);
}

void add_verify(CLI::App& app, Arguments& to) {
  option(app, "--against", "OTHER", "Compare with another model, not the interpreter",
         read(to, into(to.against)));
  option(app, "--expect", "FILE.npz", "Compare with saved outputs and dumped values",
         read(to, into(to.expect)));
  repeatable(option(app, "--map", "A=B", "Pair MODEL's value A with the other's B", onto(to.map)));
  option(app, "--rtol", "R", "The relative tolerance (float32: 1e-3)",
         [&](const std::string& text) { to.rtol = tolerance(text); });
  option(app, "--atol", "A", "The absolute tolerance (float32: 1e-4)",
         [&](const std::string& text) { to.atol = tolerance(text); });
  option(app, "-o,--output", "DIR", "Save the region that differs, with its inputs",
         written(to, "-o", to.output));
  add_call_flags(app, to);
  add_model_flags(app, to);
  add_placement_flags(app, to);
}

void add_bench(CLI::App& app, Arguments& to) {
  option(app, "--seconds", "S", "Time calls for this long (default: 1)",
         [&](const std::string& text) { to.seconds = seconds(text); });
  flag(app, "--breakdown", "Then time each region and kernel", to.breakdown);
  add_output_flags(app, to);
  add_call_flags(app, to);
  add_model_flags(app, to);
  add_placement_flags(app, to);
}

void add_place(CLI::App& app, Arguments& to) {
  option(app, "-o,--output", "CONFIG", "Write the choice as a config", written(to, "-o", to.output));
  option(app, "--save-profile", "FILE", "Write the devices' figures, for --profile",
         written(to, "--save-profile", to.saved_profile));
  add_input_flags(app, to);
  add_model_flags(app, to);
  add_placement_flags(app, to);
}

void add_convert(CLI::App& app, Arguments& to) {
  option(app, "-o,--output", "FILE", "A .json, .onnx, .relay or .relax file", written(to, "-o", to.output))
      ->required();
  add_format_flag(app, to, "The format (default: what the file's name says)");
  add_model_flags(app, to);
  add_plugin_flag(app, to);
}

void add_compile(CLI::App& app, Arguments& to) {
  option(app, "-o,--output", "FILE.cleave", "The bundle to write", written(to, "-o", to.output))->required();
  repeatable(option(app, "--only-output", "NAME", "Keep only the outputs named so", onto(to.only_outputs)));
  repeatable(
      option(app, "--iterate", "VALUE", "Let calls iterate over this value of a loop", onto(to.loop_values)));
  add_input_flags(app, to);
  add_model_flags(app, to);
  add_placement_flags(app, to);
}

void add_devices(CLI::App& app, Arguments& to) { add_plugin_flag(app, to); }

Command parse_flags(const ProgramSyntax& program, std::span<const char* const> words, Arguments& arguments) {
  CLI::App app(program.description, program.name);
  app.set_version_flag("--version", "cleave " CLEAVE_VERSION);
  app.require_subcommand(1);
  app.footer(example_section(program.commands.front().example));
  app.get_formatter()->column_width(34);
  for (const CommandSyntax& syntax : program.commands) {
    CLI::App& command = *app.add_subcommand(syntax.name, syntax.help)->allow_extras();
    command.footer(example_section(syntax.example));
    syntax.add_flags(command, arguments);
    add_console_flags(command, arguments);
  }
  if (words.size() < 2) reject("a command is needed\n\n{}", app.help());
  reject_unknown_command(program, words[1]);
  try {
    app.parse(static_cast<int>(words.size()), words.data());
  } catch (const CLI::Success& request) {
    app.exit(request);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    reject("{}; see `{} {}--help`", error.what(), program.name,
           words[1][0] == '-' ? "" : std::string(words[1]) + " ");
  }
  const CLI::App& chosen = *app.get_subcommands().at(0);
  reject_leftovers(chosen);
  const std::string& name = chosen.get_name();
  arguments.rewrites_model = name == "convert";
  // These commands open no session, so they can map the weights, which may be larger than the memory.
  arguments.model_options.maps_weights = name == "convert" || name == "partition" || name == "viz";
  arguments.session.stats = arguments.stats.has_value();
  arguments.session.plan.sample_calls = [inputs = arguments.inputs](const graph::Graph& graph) {
    const bool are_given = !inputs.files.empty() || !inputs.values.empty() || inputs.random;
    return are_given ? session::gather_calls(graph, inputs) : plan::Calls();
  };
  return std::ranges::find(program.commands, name, &CommandSyntax::name)->command;
}

}  // namespace cleave::cli
