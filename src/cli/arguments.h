#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>

#include "cli/console.h"
#include "draw/draw.h"
#include "driver/model.h"
#include "session/inputs.h"
#include "session/session.h"

namespace cleave::cli {

/// A file or a folder that the command writes, and the flag that names it.
struct Output {
  std::string flag;
  std::filesystem::path path;
};

struct Arguments;

/// Opens a session on a model that is not compiled yet.
using ModelOpener = session::Session (*)(const Arguments&, const session::SessionOptions&);

/// This holds the parsed command line. Each command has flags only for the members that it reads.
struct Arguments {
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  /// This is null in a program that has no compiler.
  ModelOpener open_model = nullptr;
  Console console;
  std::filesystem::path model;
  driver::ModelOptions model_options;
  session::SessionOptions session;
  session::InputOptions inputs;
  std::optional<std::filesystem::path> output;
  std::optional<std::filesystem::path> stats;
  std::optional<std::filesystem::path> trace;
  std::optional<std::filesystem::path> emit;
  std::vector<std::string> dumps;
  /// If this is not empty, calls compute only these outputs.
  std::vector<std::string> only_outputs;
  /// A bundle's calls can iterate over these values.
  std::vector<std::string> loop_values;
  bool prepares = false;
  bool check_finite = false;
  std::optional<std::filesystem::path> against;
  std::optional<std::filesystem::path> expect;
  std::vector<session::NamedText> map;
  std::optional<double> rtol;
  std::optional<double> atol;
  std::optional<std::filesystem::path> saved_profile;
  std::optional<formats::Format> format;
  draw::Level level = draw::Level::Overview;
  bool modules = false;
  double seconds = 1;
  bool breakdown = false;

  /// The flags record here the files that they read and write, for the checks in cli/files.h. The model is in
  /// neither list.
  std::vector<std::filesystem::path> reads;
  std::vector<Output> writes;
  /// Whether the output may be the model's own file.
  bool rewrites_model = false;
};

/// Thrown by a command that has reported a difference.
struct FoundDifference {};

/// A command reports a failure by throwing.
using Command = void (*)(const Arguments&);

void bench(const Arguments& arguments);
void run(const Arguments& arguments);

}  // namespace cleave::cli
