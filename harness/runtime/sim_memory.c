#define _GNU_SOURCE
#include "sim_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fault.h"
#include "vta_driver.h"
#include "vta_isa.h"

#define MAX(a, b) ((a) > (b) ? (a) : (b))

enum {
  PAGES = SIM_MEMORY_BYTES / SIM_MEMORY_PAGE,
  /* Instructions address memory in elements, so a buffer starts on a whole one of every kind. */
  LARGEST_ENTRY = MAX(VTA_INP_BYTES, MAX(VTA_WGT_BYTES, VTA_ACC_BYTES)),
  ALIGNMENT_PAGES = MAX(SIM_MEMORY_PAGE, LARGEST_ENTRY) / SIM_MEMORY_PAGE,
  /* Left unallocated on both sides of a buffer, so that an overrun is a stray access. */
  GAP_PAGES = 16,
  /* A freed buffer that ends below this offset is cleared and kept, since mapping pages is slow. */
  KEPT_BYTES = 32 << 20,
};

static SimMemory *memory;
static int memory_fd = -1;

static int open_unnamed_file(void) {
#ifdef __linux__
  return memfd_create("vta-memory", MFD_CLOEXEC);
#else
  FILE *file = tmpfile();
  if (!file) return -1;
  int fd = fcntl(fileno(file), F_DUPFD_CLOEXEC, 0);
  fclose(file);
  return fd;
#endif
}

SimMemory *sim_memory(void) {
  if (memory) return memory;
  int fd = open_unnamed_file();
  void *mapping = MAP_FAILED;
  if (fd >= 0 && ftruncate(fd, sizeof(SimMemory)) == 0)
    mapping = mmap(NULL, sizeof(SimMemory), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (mapping == MAP_FAILED) {
    fault_record((Fault){.kind = "out-of-memory",
                         .fix = "lift the limits on address space and file size (ulimit -v, -f)",
                         .exit_code = FAULT_EXIT_INFRASTRUCTURE},
                 "cannot map the simulator's %u MiB of memory: %s", SIM_MEMORY_BYTES >> 20,
                 strerror(errno));
    if (fd >= 0) close(fd);
    return NULL;
  }
  memory_fd = fd;
  memory = mapping;
  return memory;
}

int sim_memory_fd(void) { return sim_memory() ? memory_fd : -1; }

static uint32_t first_page_after_gap(uint32_t page) {
  return (page + GAP_PAGES + ALIGNMENT_PAGES - 1) / ALIGNMENT_PAGES * ALIGNMENT_PAGES;
}

/* Returns the lowest page with room for `count` pages and their gaps, or 0 if there is none. */
static uint32_t find_room(uint32_t count) {
  uint32_t first = first_page_after_gap(0);
  for (uint32_t page = 0; first + count + GAP_PAGES <= PAGES;) {
    if (page == first + count + GAP_PAGES) return first;
    if (memory->allocation_end[page]) {
      page = memory->allocation_end[page] / SIM_MEMORY_PAGE;
      first = first_page_after_gap(page);
    } else {
      page++;
    }
  }
  return 0;
}

static void mark_pages(uint32_t first, uint32_t count, uint32_t end) {
  for (uint32_t i = 0; i < count; i++) memory->allocation_end[first + i] = end;
}

void *VTAMemAlloc(size_t size, int cached) {
  (void)cached;
  if (!sim_memory()) return NULL;
  uint32_t count = size ? (uint32_t)((size - 1) / SIM_MEMORY_PAGE + 1) : 1;
  uint32_t first = size <= SIM_MEMORY_BYTES ? find_room(count) : 0;
  if (!first) {
    fault_record((Fault){.kind = "out-of-memory",
                         .fix = "free other buffers, or use a smaller workload",
                         .exit_code = FAULT_EXIT_INFRASTRUCTURE},
                 "no room for %zu bytes in the simulator's %u MiB of memory", size,
                 SIM_MEMORY_BYTES >> 20);
    return NULL;
  }
  mark_pages(first, count, (first + count) * SIM_MEMORY_PAGE);
  return memory->bytes + first * SIM_MEMORY_PAGE;
}

vta_phy_addr_t VTAMemGetPhyAddr(void *buffer) {
  if (!memory) return 0;
  uintptr_t offset = (uintptr_t)buffer - (uintptr_t)memory->bytes;
  return offset < SIM_MEMORY_BYTES ? SIM_MEMORY_BASE + (uint32_t)offset : 0;
}

/* Like free(NULL), anything but the start of a live buffer is ignored. */
void VTAMemFree(void *buffer) {
  vta_phy_addr_t address = VTAMemGetPhyAddr(buffer);
  if (!address || address % SIM_MEMORY_PAGE) return;
  uint32_t offset = address - SIM_MEMORY_BASE, first = offset / SIM_MEMORY_PAGE;
  uint32_t end = memory->allocation_end[first];
  if (!end || memory->allocation_end[first - 1]) return;
  mark_pages(first, (end - offset) / SIM_MEMORY_PAGE, 0);
  if (end <= KEPT_BYTES) {
    memset(buffer, 0, end - offset);
    return;
  }
#ifdef __linux__
  fallocate(memory_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            (off_t)(offsetof(SimMemory, bytes) + offset), (off_t)(end - offset));
#endif
}

void VTAMemCopyFromHost(void *to, const void *from, size_t size) { memcpy(to, from, size); }

void VTAMemCopyToHost(void *to, const void *from, size_t size) { memcpy(to, from, size); }

void VTAFlushCache(void *address, vta_phy_addr_t phy_addr, int size) {
  (void)address, (void)phy_addr, (void)size;
}

void VTAInvalidateCache(void *address, vta_phy_addr_t phy_addr, int size) {
  (void)address, (void)phy_addr, (void)size;
}
