/* The memory half of the driver ABI, on the allocator that the host program attaches. */
#pragma once

#include "vta_harness.h"

void board_memory_attach(const VTAHarnessBoard *board);

/* From now on VTAMemFree gives nothing back, because the FPGA may still write to it. */
void board_memory_quarantine(void);
