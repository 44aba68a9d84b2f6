#include "cuda/driver.h"

#include "boundary.h"

namespace cleave::cuda {

CheckedDriver::CheckedDriver() : Library({"NVIDIA driver", "libcuda.so.1"}) {
  int version = 0;
  if (cuDriverGetVersion(&version) == CUDA_SUCCESS && version / 1000 < CUDA_VERSION / 1000) {
    throw std::runtime_error("the NVIDIA driver is for CUDA " + version_text(version) +
                             ", and cleave was built with CUDA " + version_text(CUDA_VERSION) +
                             ". Update the driver, or build with an older toolkit");
  }
}

const Driver& driver() {
  static const Driver kDriver;
  return kDriver;
}

void check(CUresult code, std::string_view call) {
  if (code == CUDA_SUCCESS) return;
  const char* name = nullptr;
  const char* meaning = nullptr;
  driver().cuGetErrorName(code, &name);
  driver().cuGetErrorString(code, &meaning);
  std::string message = std::string(call) + " failed with ";
  message += name != nullptr ? name : "CUDA error " + std::to_string(code);
  if (meaning != nullptr) message += std::string(": ") + meaning;
  if (code == CUDA_ERROR_OUT_OF_MEMORY) throw plugin::OutOfMemory(message);
  throw std::runtime_error(message);
}

}  // namespace cleave::cuda
