#include "codegen/cpu/llvm/machine.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>

#include "codegen/cpu/llvm/pad_vectors.h"
#include "support/error.h"
#include "support/text.h"

namespace cleave::codegen::cpu {
namespace {

/// The emitters vectorise, unroll and hoist by themselves, so only tidying is left. The native functions of
/// a model's layers are often the same, and are then compiled once.
constexpr const char* kPasses =
    "mergefunc,function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm),"
    "early-cse,"
    "simplifycfg)";

auto triple_argument(const std::string& triple) {
#if LLVM_VERSION_MAJOR >= 21
  return llvm::Triple(triple);
#else
  return triple;
#endif
}

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target) {
  static std::once_flag initialised;
  std::call_once(initialised, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
  });
  std::string error;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(triple_argument(target.triple), error);
  if (backend == nullptr) reject("cannot compile for {}: {}", target.triple, error);
  const std::unique_ptr<llvm::MCSubtargetInfo> generic(
      backend->createMCSubtargetInfo(triple_argument(target.triple), "", ""));
  if (!generic->isCPUStringValid(target.cpu)) {
    std::vector<std::string> known;
    for (const auto& processor : generic->getAllProcessorDescriptions()) known.emplace_back(processor.Key);
    reject("there is no processor called '{}' on {}.{}", target.cpu, target.triple,
           suggest_nearest(target.cpu, known));
  }
  return std::unique_ptr<llvm::TargetMachine>(backend->createTargetMachine(
      triple_argument(target.triple), target.cpu, target.features, {}, llvm::Reloc::PIC_));
}

void optimise(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graph, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, kPasses))
    bug("{}", llvm::toString(std::move(error)));
  passes.run(module, modules);
  std::ranges::for_each(module, pad_vectors);
}

std::string machine_code_of(llvm::Module& module, llvm::TargetMachine& machine, Output output) {
  std::string complaint;
  llvm::raw_string_ostream complaints(complaint);
  if (llvm::verifyModule(module, &complaints)) bug("generated code is malformed: {}", complaint);
  optimise(module, machine);

  llvm::SmallVector<char, 0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  if (output == Output::Ir) {
    module.print(stream, nullptr);
    return {bytes.begin(), bytes.end()};
  }
  llvm::legacy::PassManager passes;
  const auto type =
      output == Output::Object ? llvm::CodeGenFileType::ObjectFile : llvm::CodeGenFileType::AssemblyFile;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, type))
    bug("LLVM cannot emit code for {}", machine.getTargetTriple().str());
  passes.run(module);
  return {bytes.begin(), bytes.end()};
}

std::string key_of(const llvm::Module& module, const Target& target, Output output) {
  std::string content = fmt::format("{} {} {} {} {}\n", LLVM_VERSION_STRING, kPasses, target.cpu,
                                    target.features, static_cast<int>(output));
  llvm::raw_string_ostream stream(content);
  llvm::WriteBitcodeToFile(module, stream);
  return llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(content)), /*LowerCase=*/true);
}

Target this_machine() {
  std::vector<std::string> features;
  for (const auto& feature : llvm::sys::getHostCPUFeatures())
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  std::ranges::sort(features);
  const std::string triple = llvm::sys::getProcessTriple();
  // Of two settings of a feature, the later wins.
  if (llvm::Triple(triple).isAArch64())
    features.push_back(aarch64_features(getauxval(AT_HWCAP), getauxval(AT_HWCAP2)));
  return named_target(triple, llvm::sys::getHostCPUName().str(), join(features, ","));
}

Target target_called(llvm::StringRef name) {
  if (!name.consume_front("emulated:")) return named_target(llvm::sys::getProcessTriple(), name.str());
  const auto [architecture, cpu] = name.split(':');
  if (cpu.empty() || (architecture != "x86_64" && architecture != "aarch64"))
    reject("expected emulated:x86_64:NAME or emulated:aarch64:NAME, but found 'emulated:{}'", name.str());
  return emulated_target(named_target(architecture.str() + "-linux-gnu", cpu.str()));
}

}  // namespace

std::string aarch64_features(std::uint64_t hwcap, std::uint64_t hwcap2) {
  // The bits are those of the kernel's asm/hwcap.h, which other architectures lack.
  const auto sign = [](std::uint64_t bits, int bit) { return (bits >> bit) % 2 != 0 ? '+' : '-'; };
  return fmt::format("{}fullfp16,{}dotprod,{}i8mm,{}sve,{}sve2", sign(hwcap, 10), sign(hwcap, 20),
                     sign(hwcap2, 13), sign(hwcap, 22), sign(hwcap2, 1));
}

Target named_target(const std::string& triple, const std::string& cpu, const std::string& features) {
  Target target{triple, cpu, features};
  const auto machine = make_machine(target);
  const auto has = [&](const char* feature) {
    return machine->getTargetTriple().isX86() && machine->getMCSubtargetInfo()->checkFeatures(feature);
  };
  if (machine->getTargetTriple().isX86() && !has("+64bit"))
    reject("the processor '{}' has no 64-bit mode", cpu);
  target.vector_bytes = has("+avx512f") ? 64 : has("+avx") ? 32 : 16;
  target.vector_registers = has("+avx512f") || machine->getTargetTriple().isAArch64() ? 32 : 16;
  target.has_scalef = has("+avx512f");
  target.widens_float16 = has("+f16c") || machine->getTargetTriple().isAArch64();
  const auto arm_has = [&](const char* feature) {
    return machine->getTargetTriple().isAArch64() && machine->getMCSubtargetInfo()->checkFeatures(feature);
  };
  if (has("+ssse3")) target.dot = has("+avx512vnni") || has("+avxvnni") ? Dot::Vnni : Dot::Pairs;
  if (arm_has("+dotprod")) target.dot = arm_has("+i8mm") ? Dot::Usdot : Dot::Sdot;
  target.dot_bytes = has("+avx512bw") ? 64 : has("+avx2") ? 32 : 16;
  return target;
}

Target host_target() {
  const char* name = std::getenv("CLEAVE_CPU");
  if (name == nullptr || *name == '\0') return this_machine();
  return located("CLEAVE_CPU", [&] { return target_called(name); });
}

Target emulated_target(const Target& other) {
  Target target = this_machine();
  target.vector_bytes = other.vector_bytes;
  target.vector_registers = other.vector_registers;
  target.dot = other.dot;
  target.dot_bytes = other.dot_bytes;
  target.is_emulated = true;
  target.processor = other.processor;
  return target;
}

Target portable_target(const Target& target) {
  const auto machine = make_machine(target);
  if (!machine->getTargetTriple().isX86())
    unsupported("bundles are only for x86-64, and this is {}", target.triple);
  constexpr std::array<std::pair<const char*, const char*>, 3> kLevels{{
      {"x86-64-v2", "+cx16,+popcnt,+sahf,+sse4.2"},
      {"x86-64-v3", "+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe"},
      {"x86-64-v4", "+avx512bw,+avx512cd,+avx512dq,+avx512f,+avx512vl"},
  }};
  const char* level = "x86-64";
  for (const auto& [name, features] : kLevels) {
    if (!machine->getMCSubtargetInfo()->checkFeatures(features)) break;
    level = name;
  }
  return named_target(target.triple, level);
}

std::vector<Target> extended_targets(const Target& target) {
  const Target portable = portable_target(target);
  if (target.is_emulated) {
    Target emulated = target;
    emulated.cpu = portable.cpu;
    emulated.features.clear();
    return target.dot == Dot::None ? std::vector<Target>() : std::vector{emulated};
  }
  std::vector targets{named_target(target.triple, "x86-64-v4", "+avx512vnni")};
  if (portable.cpu != "x86-64-v4") targets.push_back(named_target(target.triple, "x86-64-v3", "+avxvnni"));
  return targets;
}

std::string compile_module(const Target& target, Output output, const DiskCache& cache,
                           FunctionRef<void(Code&)> write) {
  const auto machine = make_machine(target);
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("kernels", context);
  module.setTargetTriple(triple_argument(target.triple));
  module.setDataLayout(machine->createDataLayout());
  {
    Code code(module, target);
    write(code);
  }
  for (llvm::Function& function : module) {
    // Left alone, LLVM splits 512-bit vectors in two on many processors.
    function.addFnAttr("prefer-vector-width", std::to_string(8 * target.vector_bytes));
  }
  const std::string key = cache.is_enabled() ? key_of(module, target, output) : "";
  if (std::optional<std::string> cached = cache.find(key)) return std::move(*cached);
  std::string result = machine_code_of(module, *machine, output);
  cache.store(key, result);
  return result;
}

}  // namespace cleave::codegen::cpu
