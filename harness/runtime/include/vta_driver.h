/* The VTA driver ABI: what every runtime library exports. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define VTA_EXPORT __attribute__((visibility("default")))

typedef void *VTADeviceHandle;
typedef uint32_t vta_phy_addr_t;

/* NULL if the device cannot be opened. */
VTA_EXPORT VTADeviceHandle VTADeviceAlloc(void);
VTA_EXPORT void VTADeviceFree(VTADeviceHandle device);

/* Runs until FINISH and returns 0; any other value means that the run did not finish. */
VTA_EXPORT int VTADeviceRun(VTADeviceHandle device, vta_phy_addr_t insn_phy_addr,
                            uint32_t insn_count, uint32_t wait_cycles);

/* Physically contiguous memory, aligned to a page and to every element; NULL if none is left. */
VTA_EXPORT void *VTAMemAlloc(size_t size, int cached);
VTA_EXPORT void VTAMemFree(void *buffer);
VTA_EXPORT vta_phy_addr_t VTAMemGetPhyAddr(void *buffer);
VTA_EXPORT void VTAMemCopyFromHost(void *to, const void *from, size_t size);
VTA_EXPORT void VTAMemCopyToHost(void *to, const void *from, size_t size);

/* Flush before the device reads; invalidate before the CPU reads. */
VTA_EXPORT void VTAFlushCache(void *address, vta_phy_addr_t phy_addr, int size);
VTA_EXPORT void VTAInvalidateCache(void *address, vta_phy_addr_t phy_addr, int size);
