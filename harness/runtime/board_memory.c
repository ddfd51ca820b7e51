#include "board_memory.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "fault.h"

typedef struct {
  uintptr_t start;
  size_t size;
  vta_phy_addr_t phy_addr;
} Block;

static VTAHarnessBoard board;
static void *blocks; /* A search tree, in which any byte of a block finds it. */
static int quarantined;

void board_memory_attach(const VTAHarnessBoard *attached) { board = *attached; }

void board_memory_quarantine(void) { quarantined = 1; }

static int compare_blocks(const void *left, const void *right) {
  const Block *a = left, *b = right;
  return a->start + a->size <= b->start ? -1 : b->start + b->size <= a->start;
}

static Block *block_at(const void *pointer) {
  Block **found = tfind(&(Block){.start = (uintptr_t)pointer, .size = 1}, &blocks, compare_blocks);
  return found ? *found : NULL;
}

void *VTAMemAlloc(size_t size, int cached) {
  Block *block = board.allocate ? malloc(sizeof *block) : NULL;
  if (block) {
    block->size = size ? size : 1;
    void *buffer = board.allocate(block->size, cached, &block->phy_addr);
    block->start = (uintptr_t)buffer;
    if (buffer && tsearch(block, &blocks, compare_blocks)) return buffer;
    if (buffer) board.release(buffer);
    free(block);
  }
  fault_record((Fault){.kind = "cma-exhausted",
                       .fix = "end other programs that hold contiguous memory",
                       .exit_code = FAULT_EXIT_INFRASTRUCTURE},
               "the board has no %zu bytes of contiguous memory to give", size);
  return NULL;
}

void VTAMemFree(void *buffer) {
  Block *block = block_at(buffer);
  if (!block || block->start != (uintptr_t)buffer) return;
  tdelete(block, &blocks, compare_blocks);
  free(block);
  if (!quarantined) board.release(buffer);
}

vta_phy_addr_t VTAMemGetPhyAddr(void *buffer) {
  const Block *block = block_at(buffer);
  return block ? block->phy_addr + (vta_phy_addr_t)((uintptr_t)buffer - block->start) : 0;
}

void VTAMemCopyFromHost(void *to, const void *from, size_t size) { memcpy(to, from, size); }

void VTAMemCopyToHost(void *to, const void *from, size_t size) { memcpy(to, from, size); }

void VTAFlushCache(void *address, vta_phy_addr_t phy_addr, int size) {
  (void)address;
  if (size > 0 && board.flush) board.flush(phy_addr, (size_t)size);
}

void VTAInvalidateCache(void *address, vta_phy_addr_t phy_addr, int size) {
  (void)address;
  if (size > 0 && board.invalidate) board.invalidate(phy_addr, (size_t)size);
}
