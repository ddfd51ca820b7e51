/* Between tsim's library and its simulator child.
 *
 * The link carries lines of text. The library sends "run ADDRESS COUNT SECONDS" or "reset". The
 * child answers each, and its own start, with "ok CYCLES" or "fault JSON". */
#pragma once

enum {
  TSIM_LINK_FD = 3,
  TSIM_MEMORY_FD = 4,
  /* The child's exit status when the design has made it impossible to go on. */
  TSIM_EXIT_DESIGN_FAULT = 70,
};
