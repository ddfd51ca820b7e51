// The verilated model behind plain functions, so that the rest is compiled once for all designs.
#pragma once

#include <cstdint>

void design_create();
void design_set_clock(bool level);
bool design_eval();  // Returns the bench's `wake` output.
void design_final();

// These do nothing in a build without waves.
void design_open_waves(const char *path);
void design_dump_waves(uint64_t time);
void design_close_waves();
