// What `--shell-check attributes` asks of the signals that go with a burst.
#pragma once

#include "axi_rules.h"

extern bool checks_attributes;

// Both record a broken rule with fail(), and then return false.
bool check_attributes(const Burst &burst);
bool check_write_id(const WriteBeat &beat, const Burst &burst);
