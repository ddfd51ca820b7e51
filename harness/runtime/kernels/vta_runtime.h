/* What a compiled kernel may call: the ABI of VTA's runtime and of TVM's C backend. */
#pragma once

#include "vta_driver.h"

typedef union {
  int64_t integer;
  double real;
  void *pointer;
} TVMValue;

typedef struct {
  void *sync;
  int32_t num_task;
} TVMParallelGroupEnv;

typedef int (*TVMKernel)(TVMValue *arguments, int *type_codes, int count, TVMValue *result,
                         int *result_code, void *resource);
typedef int (*TVMParallelTask)(int id, TVMParallelGroupEnv *group, void *data);

enum { DEVICE_CPU = 1, DEVICE_VTA = 12 };
enum { STAGE_LOAD = 1, STAGE_COMPUTE = 2, STAGE_STORE = 3 };

VTA_EXPORT void TVMAPISetLastError(const char *text);
VTA_EXPORT int TVMBackendGetFuncFromEnv(void *module, const char *name, void **function);
VTA_EXPORT int TVMFuncCall(void *function, TVMValue *arguments, int *type_codes, int count,
                           TVMValue *result, int *result_code);
VTA_EXPORT void *TVMBackendAllocWorkspace(int device_type, int device_id, uint64_t size,
                                          int type_code, int type_bits);
VTA_EXPORT int TVMBackendFreeWorkspace(int device_type, int device_id, void *workspace);
VTA_EXPORT int TVMBackendParallelLaunch(TVMParallelTask task, void *data, int count);
VTA_EXPORT int TVMBackendParallelBarrier(int id, TVMParallelGroupEnv *group);

/* A buffer is a handle to device memory. VTABufferCPUPtr gives its bytes. */
VTA_EXPORT void *VTABufferAlloc(size_t size);
VTA_EXPORT void VTABufferFree(void *buffer);
VTA_EXPORT void *VTABufferCPUPtr(void *queue, void *buffer);
VTA_EXPORT void VTABufferCopy(const void *from, size_t from_offset, void *to, size_t to_offset,
                              size_t size, int kind_mask);
VTA_EXPORT void VTAReadBarrier(void *queue, void *buffer, uint32_t element_bits, uint32_t start,
                               uint32_t extent);
VTA_EXPORT void VTAWriteBarrier(void *queue, void *buffer, uint32_t element_bits, uint32_t start,
                                uint32_t extent);

VTA_EXPORT void *VTATLSCommandHandle(void);
VTA_EXPORT void VTARuntimeShutdown(void);
VTA_EXPORT void VTASetDebugMode(void *queue, int flags);
VTA_EXPORT void VTALoadBuffer2D(void *queue, void *buffer, uint32_t offset, uint32_t x_size,
                                uint32_t y_size, uint32_t x_stride, uint32_t x_pad_before,
                                uint32_t y_pad_before, uint32_t x_pad_after, uint32_t y_pad_after,
                                uint32_t sram_index, uint32_t memory);
VTA_EXPORT void VTAStoreBuffer2D(void *queue, uint32_t sram_index, uint32_t memory, void *buffer,
                                 uint32_t offset, uint32_t x_size, uint32_t y_size,
                                 uint32_t x_stride);
VTA_EXPORT int VTADepPush(void *queue, int from, int to);
VTA_EXPORT int VTADepPop(void *queue, int from, int to);
VTA_EXPORT void VTASynchronize(void *queue, uint32_t wait_cycles);

/* `record` runs once for each slot and signature, and makes the VTAUop calls. */
VTA_EXPORT int VTAPushGEMMOp(void **slot, int (*record)(void *), void *signature, int size);
VTA_EXPORT int VTAPushALUOp(void **slot, int (*record)(void *), void *signature, int size);
VTA_EXPORT void VTAUopLoopBegin(uint32_t extent, uint32_t dst_factor, uint32_t src_factor,
                                uint32_t wgt_factor);
VTA_EXPORT void VTAUopLoopEnd(void);
VTA_EXPORT void VTAUopPush(uint32_t mode, uint32_t reset, uint32_t dst, uint32_t src, uint32_t wgt,
                           uint32_t opcode, uint32_t use_imm, int32_t imm);
