// The part of the driver's API that the back end uses.
#pragma once

#include <cuda.h>

#include "cuda/library.h"

namespace rushlight::cuda {

template <>
[[noreturn]] void fail_call(CUresult status, const char* function);

struct Driver {
  Library library{"NVIDIA's driver", {kDriverFile}};

  RUSHLIGHT_CUDA_ENTRY(cuInit);
  RUSHLIGHT_CUDA_ENTRY(cuDriverGetVersion);
  RUSHLIGHT_CUDA_ENTRY(cuGetErrorName);
  RUSHLIGHT_CUDA_ENTRY(cuGetErrorString);

  RUSHLIGHT_CUDA_ENTRY(cuDeviceGetCount);
  RUSHLIGHT_CUDA_ENTRY(cuDeviceGet);
  RUSHLIGHT_CUDA_ENTRY(cuDeviceGetName);
  RUSHLIGHT_CUDA_ENTRY(cuDeviceGetAttribute);
  RUSHLIGHT_CUDA_ENTRY(cuDeviceTotalMem);
  RUSHLIGHT_CUDA_ENTRY(cuDeviceCanAccessPeer);
  RUSHLIGHT_CUDA_ENTRY(cuDevicePrimaryCtxRetain);
  RUSHLIGHT_CUDA_ENTRY(cuCtxSetCurrent);
  RUSHLIGHT_CUDA_ENTRY(cuCtxSynchronize);
  RUSHLIGHT_CUDA_ENTRY(cuCtxEnablePeerAccess);

  RUSHLIGHT_CUDA_ENTRY(cuMemAlloc);
  RUSHLIGHT_CUDA_ENTRY(cuMemFree);
  RUSHLIGHT_CUDA_ENTRY(cuMemGetInfo);
  RUSHLIGHT_CUDA_ENTRY(cuMemHostAlloc);
  RUSHLIGHT_CUDA_ENTRY(cuMemFreeHost);
  RUSHLIGHT_CUDA_ENTRY(cuMemcpyHtoDAsync);
  RUSHLIGHT_CUDA_ENTRY(cuMemcpyDtoHAsync);
  RUSHLIGHT_CUDA_ENTRY(cuMemcpyDtoDAsync);
  RUSHLIGHT_CUDA_ENTRY(cuMemcpyPeerAsync);
  RUSHLIGHT_CUDA_ENTRY(cuMemsetD8Async);

  RUSHLIGHT_CUDA_ENTRY(cuStreamCreateWithPriority);
  RUSHLIGHT_CUDA_ENTRY(cuStreamGetPriority);
  RUSHLIGHT_CUDA_ENTRY(cuStreamQuery);
  RUSHLIGHT_CUDA_ENTRY(cuStreamSynchronize);
  RUSHLIGHT_CUDA_ENTRY(cuStreamWaitEvent);
  RUSHLIGHT_CUDA_ENTRY(cuEventCreate);
  RUSHLIGHT_CUDA_ENTRY(cuEventDestroy);
  RUSHLIGHT_CUDA_ENTRY(cuEventRecord);
  RUSHLIGHT_CUDA_ENTRY(cuEventQuery);
  RUSHLIGHT_CUDA_ENTRY(cuEventSynchronize);
  RUSHLIGHT_CUDA_ENTRY(cuEventElapsedTime);

  RUSHLIGHT_CUDA_ENTRY(cuModuleLoadData);
  RUSHLIGHT_CUDA_ENTRY(cuModuleGetFunction);
  RUSHLIGHT_CUDA_ENTRY(cuFuncSetAttribute);
  RUSHLIGHT_CUDA_ENTRY(cuLaunchKernel);

  RUSHLIGHT_CUDA_ENTRY(cuStreamBeginCapture);
  RUSHLIGHT_CUDA_ENTRY(cuStreamEndCapture);
  RUSHLIGHT_CUDA_ENTRY(cuStreamIsCapturing);
  RUSHLIGHT_CUDA_ENTRY(cuGraphInstantiateWithFlags);
  RUSHLIGHT_CUDA_ENTRY(cuGraphLaunch);
  RUSHLIGHT_CUDA_ENTRY(cuGraphDestroy);
  RUSHLIGHT_CUDA_ENTRY(cuGraphExecDestroy);
};

/// Raises if there is no driver.
const Driver& driver();

inline CUdeviceptr device_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace rushlight::cuda
