/* Call a kernel, and give it what TVM's C backend would. */
#include <dlfcn.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

Host host;

static char failure[2048];
static jmp_buf on_failure;
static _Thread_local bool in_kernel;

void VTAKernelsAttach(const Host *attached) { host = *attached; }

_Noreturn void fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(failure, sizeof failure, format, arguments);
  va_end(arguments);
  if (in_kernel) longjmp(on_failure, 1);
  fprintf(stderr, "outside a kernel's own thread: %s\n", failure);
  abort();
}

void *vector_extend(Vector *vector, size_t count, size_t item_bytes) {
  if (vector->count + count > vector->capacity) {
    size_t capacity = 2 * (vector->count + count);
    void *items = realloc(vector->items, capacity * item_bytes);
    if (!items) fail("the server has no memory left for the command queue");
    vector->items = items;
    vector->capacity = capacity;
  }
  vector->count += count;
  return (char *)vector->items + (vector->count - count) * item_bytes;
}

static const char *end_call(const char *cause) {
  in_kernel = false;
  if (cause) queue_discard();
  buffers_end_call();
  return cause;
}

const char *VTAKernelsCall(TVMKernel kernel, TVMValue *arguments, int *type_codes, int count,
                           TVMValue *result, int *result_code) {
  failure[0] = 0;
  if (setjmp(on_failure)) return end_call(failure);
  in_kernel = true;
  int status = kernel(arguments, type_codes, count, result, result_code, NULL);
  if (status && !failure[0]) fail("it returned %d and gave no reason", status);
  if (status) return end_call(failure);
  /* Once the call is over, the client may free what a queued instruction names. */
  if (buffers_are_queued()) VTASynchronize(NULL, 0);
  return end_call(NULL);
}

void TVMAPISetLastError(const char *text) { snprintf(failure, sizeof failure, "%s", text); }

static int set_device(TVMValue *arguments, int *type_codes, int count, TVMValue *result,
                      int *result_code, void *resource) {
  (void)arguments, (void)type_codes, (void)count, (void)result, (void)result_code, (void)resource;
  return 0;
}

/* `module` is the loader's handle, which the agent puts in __tvm_module_ctx. */
int TVMBackendGetFuncFromEnv(void *module, const char *name, void **function) {
  if (!strcmp(name, "__tvm_set_device"))
    *function = (void *)set_device;
  else if (!module || !(*function = dlsym(module, name)))
    fail("it calls the packed function %s, and there is no TVM beside the device to supply it",
         name);
  return 0;
}

int TVMFuncCall(void *function, TVMValue *arguments, int *type_codes, int count, TVMValue *result,
                int *result_code) {
  return ((TVMKernel)function)(arguments, type_codes, count, result, result_code, NULL);
}

int TVMBackendParallelLaunch(TVMParallelTask task, void *data, int count) {
  (void)count;
  return task(0, &(TVMParallelGroupEnv){.num_task = 1}, data);
}

int TVMBackendParallelBarrier(int id, TVMParallelGroupEnv *group) {
  (void)id, (void)group;
  return 0;
}
