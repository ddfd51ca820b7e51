/* Kernels that use the ABI as TVM's do: weak slots for the backend, and plain calls for VTA. */
#include <string.h>

#include "vta_runtime.h"

typedef struct {
  void *data;
  int32_t device_type, device_id, ndim;
  uint8_t type_code, type_bits;
  uint16_t type_lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} DLTensor;

#define SLOT __attribute__((weak, visibility("default")))
SLOT void *__tvm_module_ctx;
SLOT __typeof__(TVMAPISetLastError) *__TVMAPISetLastError;
SLOT __typeof__(TVMBackendGetFuncFromEnv) *__TVMBackendGetFuncFromEnv;
SLOT __typeof__(TVMFuncCall) *__TVMFuncCall;
SLOT __typeof__(TVMBackendAllocWorkspace) *__TVMBackendAllocWorkspace;
SLOT __typeof__(TVMBackendFreeWorkspace) *__TVMBackendFreeWorkspace;
SLOT __typeof__(TVMBackendParallelLaunch) *__TVMBackendParallelLaunch;
SLOT const char __tvm_main__[] = "add_five";

#define KERNEL(name) \
  VTA_EXPORT int name(TVMValue *args, int *codes, int count, TVMValue *result, int *code, void *_)
#define TENSOR(index) ((DLTensor *)args[index].pointer)

enum { INT = 0, TENSOR_CODE = 7, BLOCK = 16, ACC = 3, OUT = 4, ALU = 1, ADD = 2 };

static int refuse(const char *text) {
  __TVMAPISetLastError(text);
  return -1;
}

static int call_packed(const char *name) {
  void *function;
  TVMValue arguments[2] = {{DEVICE_VTA}, {0}}, result;
  int codes[2] = {INT, INT}, code;
  return __TVMBackendGetFuncFromEnv(__tvm_module_ctx, name, &function) ||
         __TVMFuncCall(function, arguments, codes, 2, &result, &code);
}

static int record_add(void *rows) {
  VTAUopLoopBegin(*(int *)rows, 1, 1, 0);
  VTAUopPush(ALU, 0, 0, 0, 0, ADD, 1, 5);
  VTAUopLoopEnd();
  return 0;
}

static void queue_add_five(void *from, void *to, int rows) {
  static void *slot;
  void *queue = VTATLSCommandHandle();
  VTALoadBuffer2D(queue, from, 0, rows, 1, rows, 0, 0, 0, 0, 0, ACC);
  VTAPushALUOp(&slot, record_add, &rows, sizeof rows);
  VTADepPush(queue, STAGE_COMPUTE, STAGE_STORE);
  VTADepPop(queue, STAGE_COMPUTE, STAGE_STORE);
  VTAStoreBuffer2D(queue, 0, OUT, to, 0, rows, 1, rows);
}

/* int8 out = int32 in + 5, in rows of 16. */
KERNEL(add_five) {
  if (count != 2 || codes[0] != TENSOR_CODE) return refuse("add_five takes two arrays");
  if (TENSOR(0)->device_type != DEVICE_VTA || TENSOR(0)->type_bits != 32 || TENSOR(0)->strides ||
      TENSOR(0)->byte_offset || TENSOR(0)->ndim != 2 || (uintptr_t)TENSOR(0)->data % 128)
    return refuse("its input must be int32 on ext_dev");
  if (call_packed("__tvm_set_device")) return -1;
  queue_add_five(TENSOR(0)->data, TENSOR(1)->data, (int)TENSOR(0)->shape[0]);
  VTASynchronize(VTATLSCommandHandle(), 1u << 31);
  return 0;
}

/* out = -(2 * in + 5), with a CPU stage on each side, and a workspace freed before the run. */
KERNEL(mixed) {
  int rows = (int)TENSOR(0)->shape[0];
  void *queue = VTATLSCommandHandle();
  void *doubled = __TVMBackendAllocWorkspace(DEVICE_VTA, 0, rows * BLOCK * 4, 0, 32);
  int32_t *in = VTABufferCPUPtr(queue, TENSOR(0)->data), *between = VTABufferCPUPtr(queue, doubled);
  int8_t *out = VTABufferCPUPtr(queue, TENSOR(1)->data);
  for (int i = 0; i < rows * BLOCK; i++) between[i] = 2 * in[i];
  queue_add_five(doubled, TENSOR(1)->data, rows);
  __TVMBackendFreeWorkspace(DEVICE_VTA, 0, doubled);
  VTASynchronize(queue, 1u << 31);
  for (int i = 0; i < rows * BLOCK; i++) out[i] = (int8_t)-out[i];
  return 0;
}

/* On the CPU, wherever the arrays are: int32 out = int8 in - int32 weights, all flat. */
KERNEL(subtract) {
  if (count != 3 || TENSOR(0)->ndim != 1) return refuse("subtract takes three flat arrays");
  int8_t *in = VTABufferCPUPtr(NULL, TENSOR(0)->data);
  int32_t *weights = VTABufferCPUPtr(NULL, TENSOR(1)->data);
  int32_t *out = VTABufferCPUPtr(NULL, TENSOR(2)->data);
  for (int i = 0; i < TENSOR(0)->shape[0]; i++) out[i] = in[i] - weights[i];
  return 0;
}

static int divide_share(int id, TVMParallelGroupEnv *group, void *data) {
  TVMValue *args = data;
  int size = (int)TENSOR(0)->shape[0];
  int32_t *in = TENSOR(0)->data, *copy = __TVMBackendAllocWorkspace(DEVICE_CPU, 0, size * 4, 0, 32);
  if ((uintptr_t)copy % 128 || (uintptr_t)in % 128) return refuse("misaligned");
  memcpy(copy, in, size * 4);
  for (int i = id; i < size; i += group->num_task)
    ((int32_t *)TENSOR(1)->data)[i] = copy[i] / (int)args[2].integer;
  return __TVMBackendFreeWorkspace(DEVICE_CPU, 0, copy);
}

/* On the CPU: out = in / divisor, for which 32-bit ARM needs the compiler's support library. */
KERNEL(divide) { return __TVMBackendParallelLaunch(divide_share, args, 0); }

/* More instructions than one program may hold, with no synchronise between them. */
KERNEL(overflow) {
  void *queue = VTATLSCommandHandle();
  for (int i = 0; i < 1 << 21; i++)
    VTALoadBuffer2D(queue, TENSOR(0)->data, 0, 1, 1, 1, 0, 0, 0, 0, 0, ACC);
  return add_five(args, codes, count, result, code, _);
}

KERNEL(count_calls) {
  static int calls;
  result->integer = ++calls;
  *code = INT;
  return 0;
}

KERNEL(crash) { return *(volatile int *)(uintptr_t)count; }

KERNEL(spin) {
  for (volatile int forever = 1; forever;) continue;
  return 0;
}

KERNEL(run_forever) {
  for (;;) VTASynchronize(VTATLSCommandHandle(), 1u << 31);
}

KERNEL(call_stranger) { return call_packed("tvm.contrib.sort.argsort"); }

/* `script` makes the calls that its first argument lists, so that tests can write any kernel. */
enum { LOAD, STORE, PUSH, POP, SYNC, GEMM_OP, ALU_OP, LOOP, UOP, DEBUG, COPY, STEP_WORDS = 12 };
typedef int32_t Step[STEP_WORDS];

static Step *recording;

static int record_steps(void *signature) {
  for (Step *at = recording + 1; (*at)[0] == LOOP || (*at)[0] == UOP; at++) {
    int32_t *s = *at;
    if (s[0] == LOOP) VTAUopLoopBegin(s[1], s[2], s[3], s[4]);
    if (s[0] == UOP) VTAUopPush((*recording)[0] == ALU_OP, s[1], s[2], s[3], s[4], s[5], s[6], s[7]);
  }
  return 0;
}

KERNEL(script) {
  static void *slot;
  void *queue = VTATLSCommandHandle();
  Step *steps = TENSOR(0)->data;
  for (recording = steps; recording < steps + TENSOR(0)->shape[0]; recording++) {
    int32_t *s = *recording;
    void *data = s[0] == LOAD || s[0] == STORE || s[0] == COPY ? TENSOR(s[1])->data : NULL;
    if (s[0] == LOAD) VTALoadBuffer2D(queue, data, s[2], s[3], s[4], s[5], s[8], 0, 0, 0, s[6], s[7]);
    if (s[0] == STORE) VTAStoreBuffer2D(queue, s[6], OUT, data, s[2], s[3], s[4], s[5]);
    if (s[0] == PUSH) VTADepPush(queue, s[1], s[2]);
    if (s[0] == POP) VTADepPop(queue, s[1], s[2]);
    if (s[0] == SYNC) VTASynchronize(queue, 1u << 31);
    if (s[0] == GEMM_OP) VTAPushGEMMOp(&slot, record_steps, &s[1], 4);
    if (s[0] == ALU_OP) VTAPushALUOp(&slot, record_steps, &s[1], 4);
    if (s[0] == DEBUG) VTASetDebugMode(queue, s[1]);
    if (s[0] == COPY) VTABufferCopy(data, s[3], TENSOR(s[2])->data, s[4], s[5], 3);
  }
  return 0;
}
