// What `--shell-check attributes` asks of the signals that go with a burst.
#pragma once

#include "axi_rules.h"

extern bool checks_attributes;

// Records a broken rule with fail(), and then returns false.
bool check_attributes(const Burst &burst);
