#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/boundary.h"
#include "graph/graph.h"
#include "partition/partition.h"
#include "runtime/loader/extension.h"
#include "runtime/program.h"
#include "support/files/file_bytes.h"

/// A compiled model as one file.
namespace cleave::bundle {

/// A program, and the code that replaces some of its own on better processors. The best comes first.
struct Code {
  runtime::Program program;
  std::vector<runtime::HostExtension> extensions;
};

/// The code for the calls whose inputs have these types and meet these guards.
struct Variant {
  std::vector<TensorType> inputs;
  std::int32_t symbol_count = 0;
  std::vector<Condition> guards;
  Code plain;
  /// This is the same program, with the counters that statistics need.
  Code counting;
  /// It serves the calls that ask for no other outputs.
  graph::OutputSet outputs;
  /// If this is not empty, it serves the calls that iterate over the value of this name, and no others.
  std::string shown;
};

/// What statistics and traces say of a region.
struct Region {
  std::string name;
  partition::Kind kind = partition::Kind::Entry;
  std::int32_t block = 0;
  runtime::DeviceId device = runtime::kHost;
  /// The ids of its nodes.
  std::vector<std::int32_t> nodes;
};

struct Control {
  std::string name;
  std::int32_t node = 0;
};

/// What a bundle holds. The code of its programs is not loaded, and their routines have only names.
struct Contents {
  /// The level of x86-64 that the host's code needs: "x86-64-v3".
  std::string processor;
  /// The devices' full names, such as "cuda:0". The first is "cpu".
  std::vector<std::string> devices;
  /// The inputs, the outputs and the state, with a flat list of the nodes by id, which read and make nothing.
  /// Only a plugin's op keeps its attributes. The only constants are small ones.
  graph::Graph outline;
  std::vector<runtime::DeviceId> node_devices;
  std::vector<Region> regions;
  std::vector<Control> controls;
  /// A call takes the first that serves it.
  std::vector<Variant> variants;
  /// This runs once, when the bundle is opened. The variants were compiled for `init_outputs`.
  std::optional<runtime::Program> init;
  std::vector<Tensor> init_outputs;
};

std::string serialize(const Contents& contents);

/// Rejects a damaged file, and a version that is not read.
Contents parse(const FileBytes& file);

}  // namespace cleave::bundle
