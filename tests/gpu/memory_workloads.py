"""Kernels with one fault for each of compute-sanitizer's tools. Only the last one shows without help."""

import torch

import profharness as ph

SOURCE = """
extern "C" __global__ void negate(const float* x, float* y, float* workspace, int n, int fault, double never) {
  __shared__ float tile[128];
  int lane = threadIdx.x, i = blockIdx.x * 128 + lane;
  float extra = 0;
  tile[lane] = x[i];
  if (fault != 2) __syncthreads();
  if (fault == 1) extra = x[i + 1];
  if (fault == 2) extra = tile[127 - lane];
  if (fault == 3) extra = workspace[i];
  if (fault == 4 && lane < 17) __syncwarp(0xffff);
  y[i] = extra == never ? 0 : -tile[lane];
}
"""
FAULTS = ["none", "memcheck", "racecheck", "initcheck", "synccheck"]


@ph.workload(executors="eager", fault=FAULTS)
def negation(device, fault):
    kernel = torch.cuda._compile_kernel(SOURCE, "negate", nvcc_options=["-lineinfo"])

    def variant(x):
        x, y, workspace = x.contiguous(), torch.empty_like(x), torch.empty_like(x)
        kernel((len(x) // 128, 1, 1), (128, 1, 1), [x, y, workspace, len(x), FAULTS.index(fault), 1.2345e30])
        return y

    return ph.Call(torch.neg, torch.randn(4096, device=device), variants={"by-hand": variant})
