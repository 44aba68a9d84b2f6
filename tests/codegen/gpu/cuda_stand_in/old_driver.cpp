// This driver is for the CUDA of OLD_DRIVER_VERSION, such as 12040, and lacks what later ones have added.

#include <cuda.h>

#include <cstdlib>
#include <string>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name, readability-identifier-naming)
CUresult cuDriverGetVersion(int* version) {
  const char* given = std::getenv("OLD_DRIVER_VERSION");
  *version = given != nullptr ? std::stoi(given) : CUDA_VERSION;
  return CUDA_SUCCESS;
}
