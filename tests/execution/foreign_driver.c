/* A user's library: the ten driver functions and no extension. It hands the work to the library
 * that FOREIGN_REAL names, and misbehaves as FOREIGN_FAULT says from run FOREIGN_FROM on. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "vta_driver.h"

#define REAL(name) ((__typeof__(&name))dlsym(dlopen(getenv("FOREIGN_REAL"), RTLD_NOW), #name))

/* How upstream's simulator can be told from a hardware driver. */
VTA_EXPORT const char profiler[] = "vta.simulator.profiler_status";

static unsigned char *newest, *before_run;
static size_t newest_size;
static int runs;

static int is(const char *fault) {
  return runs >= atoi(getenv("FOREIGN_FROM")) && !strcmp(getenv("FOREIGN_FAULT"), fault);
}

int VTADeviceRun(VTADeviceHandle device, vta_phy_addr_t at, uint32_t count, uint32_t wait) {
  runs++;
  printf("driver chatter from process %d\n", getpid());
  fflush(stdout);
  FILE *pids = fopen("server.pid", "w");
  fprintf(pids, "%d %d", getpid(), getppid());
  fclose(pids);
  if (is("crash")) raise(SIGSEGV);
  if (is("freeze")) raise(SIGSTOP);
  while (is("hang")) pause();
  if (is("error")) return 7;
  if (is("idle")) return 0;
  before_run = realloc(before_run, newest_size);
  memcpy(before_run, newest, newest_size);
  int status = REAL(VTADeviceRun)(device, at, count, wait);
  if (is("guard")) newest[0] ^= 1;
  for (size_t i = 0; is("flip") && i < newest_size; i++)
    if (newest[i] != before_run[i]) return newest[i] ^= 1, status;
  return status;
}

void *VTAMemAlloc(size_t size, int cached) {
  return newest = REAL(VTAMemAlloc)(newest_size = size, cached);
}

VTADeviceHandle VTADeviceAlloc(void) { return REAL(VTADeviceAlloc)(); }
void VTADeviceFree(VTADeviceHandle device) { REAL(VTADeviceFree)(device); }
void VTAMemFree(void *buffer) { REAL(VTAMemFree)(buffer); }
vta_phy_addr_t VTAMemGetPhyAddr(void *buffer) { return REAL(VTAMemGetPhyAddr)(buffer); }
void VTAMemCopyFromHost(void *to, const void *from, size_t size) { memcpy(to, from, size); }
void VTAMemCopyToHost(void *to, const void *from, size_t size) { memcpy(to, from, size); }
void VTAFlushCache(void *at, vta_phy_addr_t phy, int size) { (void)at, (void)phy, (void)size; }
void VTAInvalidateCache(void *at, vta_phy_addr_t phy, int size) { (void)at, (void)phy, (void)size; }
