// The simulation's top: the design, the memory model's pins, and the pins of cocotb's register
// accesses. Every input of the design comes from a flip-flop, so Verilator evaluates the design
// once a cycle, and Python runs only when `wake` changes.
module vta_bench #(
    parameter int DATA_BITS = 64
) (
    input  bit clk,
    output bit wake
);
  localparam bit [1:0] WRITE = 0, READ = 1, POLL = 2;

  // Written by cocotb. A change of `host_request` starts an access; POLL reads again and again
  // until a bit of `host_data` is set or a read fails. `wake` also changes on the cycle `alarm`.
  bit        hold_reset     /*verilator public_flat_rw*/ = 1;
  bit [63:0] alarm          /*verilator public_flat_rw*/;
  bit [63:0] run_start      /*verilator public_flat_rw*/;
  bit        host_request   /*verilator public_flat_rw*/;
  bit [ 1:0] host_operation /*verilator public_flat_rw*/;
  bit [31:0] host_address   /*verilator public_flat_rw*/;
  bit [31:0] host_data      /*verilator public_flat_rw*/;

  // Read by cocotb.
  bit        event_toggle   /*verilator public_flat_rd*/;
  bit [63:0] cycle          /*verilator public_flat_rd*/;
  bit        host_answered  /*verilator public_flat_rd*/;
  bit [31:0] host_result    /*verilator public_flat_rd*/;
  bit [ 1:0] host_response  /*verilator public_flat_rd*/;
  bit [ 4:0] host_pending   /*verilator public_flat_rd*/;
  bit [63:0] last_progress  /*verilator public_flat_rd*/;
  bit [63:0] last_busy      /*verilator public_flat_rd*/;
  bit [ 3:0] waiting        /*verilator public_flat_rd*/;
  bit [31:0] load_started   /*verilator public_flat_rd*/;
  bit [31:0] compute_started/*verilator public_flat_rd*/;
  bit [31:0] store_started  /*verilator public_flat_rd*/;

  // The design's pins, at their widest. `vta_bench_design.svh` connects those that it has.
  bit reset = 1;
  bit host_aw_valid, host_w_valid, host_b_ready, host_ar_valid, host_r_ready;
  bit [31:0] host_aw_addr, host_ar_addr, host_w_data;
  wire [3:0] host_w_strb = '1;
  wire host_w_last = 1;
  wire host_aw_ready, host_w_ready, host_b_valid, host_ar_ready, host_r_valid;
  wire [1:0] host_b_resp, host_r_resp;
  wire [31:0] host_r_data;

  bit mem_ar_ready, mem_r_valid, mem_r_last, mem_aw_ready, mem_w_ready, mem_b_valid;
  bit [31:0] mem_r_id, mem_b_id;
  bit [DATA_BITS-1:0] mem_r_data;
  wire mem_ar_valid, mem_r_ready, mem_aw_valid, mem_w_valid, mem_w_last, mem_b_ready;
  wire [63:0] mem_ar_addr, mem_aw_addr;
  wire [31:0] mem_ar_id, mem_aw_id;
  wire [7:0] mem_ar_len, mem_aw_len;
  wire [2:0] mem_ar_size, mem_aw_size;
  wire [1:0] mem_ar_burst, mem_aw_burst;
  wire [3:0] mem_ar_lock, mem_ar_cache, mem_ar_prot, mem_ar_qos;
  wire [3:0] mem_aw_lock, mem_aw_cache, mem_aw_prot, mem_aw_qos;
  wire [DATA_BITS-1:0] mem_w_data;
  wire [DATA_BITS/8-1:0] mem_w_strb;

  wire debug_busy, debug_load_started, debug_compute_started, debug_store_started;
  wire [3:0] debug_waiting;

  `include "vta_bench_design.svh"

  import "DPI-C" function void vta_memory_offer_address(
    bit write, longint unsigned address, int unsigned id, int unsigned length,
    int unsigned size, int unsigned burst, int unsigned attributes);
  import "DPI-C" function void vta_memory_offer_data(
    bit [DATA_BITS-1:0] data, bit [DATA_BITS/8-1:0] strobes, bit last);
  import "DPI-C" function int unsigned vta_memory_tick(
    longint unsigned cycle, longint unsigned run_start, bit reset, bit r_ready, bit b_ready,
    output int unsigned r_id, output bit [DATA_BITS-1:0] r_data, output int unsigned b_id);

  bit faulted, was_faulted, host_accepted;
  wire poll_again = host_operation == POLL && host_r_resp == 0 && (host_r_data & host_data) == 0;
  wire host_done = host_b_valid && host_b_ready || host_r_valid && host_r_ready && !poll_again;
  // For the waves: reports count cycles from the start of each run.
  wire [63:0] run_cycle = cycle - run_start;

  assign wake = event_toggle;

  always @(posedge clk) begin : events
    cycle <= cycle + 1;
    reset <= hold_reset;
    was_faulted <= faulted;
    if (cycle + 1 == alarm || faulted && !was_faulted || host_done && !reset)
      event_toggle <= !event_toggle;
  end

  always @(posedge clk) begin : memory
    int unsigned flags, r_id, b_id;
    bit [DATA_BITS-1:0] r_data;
    if (mem_ar_valid)
      vta_memory_offer_address(0, mem_ar_addr, mem_ar_id, 32'(mem_ar_len), 32'(mem_ar_size),
          32'(mem_ar_burst), 32'({mem_ar_lock, mem_ar_cache, mem_ar_prot, mem_ar_qos}));
    if (mem_aw_valid)
      vta_memory_offer_address(1, mem_aw_addr, mem_aw_id, 32'(mem_aw_len), 32'(mem_aw_size),
          32'(mem_aw_burst), 32'({mem_aw_lock, mem_aw_cache, mem_aw_prot, mem_aw_qos}));
    if (mem_w_valid) vta_memory_offer_data(mem_w_data, mem_w_strb, mem_w_last);
    flags = vta_memory_tick(
        cycle, run_start, reset, mem_r_ready, mem_b_ready, r_id, r_data, b_id);
    {faulted, mem_b_valid, mem_w_ready, mem_aw_ready, mem_r_last, mem_r_valid, mem_ar_ready}
        <= flags[6:0];
    mem_r_id <= r_id;
    mem_r_data <= r_data;
    mem_b_id <= b_id;
  end

  always @(posedge clk) begin : registers
    host_pending <= {host_r_ready, host_ar_valid, host_b_ready, host_w_valid, host_aw_valid};
    if (host_aw_ready) host_aw_valid <= 0;
    if (host_w_ready) host_w_valid <= 0;
    if (host_ar_ready) host_ar_valid <= 0;
    if (host_r_valid && host_r_ready && !host_done) host_ar_valid <= 1;
    if (host_done || reset) begin
      {host_aw_valid, host_w_valid, host_b_ready, host_ar_valid, host_r_ready} <= '0;
      host_answered <= host_accepted;
      host_result <= host_r_data;
      host_response <= host_operation == WRITE ? host_b_resp : host_r_resp;
    end else if (host_request != host_accepted) begin
      host_accepted <= host_request;
      {host_aw_addr, host_ar_addr, host_w_data} <= {host_address, host_address, host_data};
      {host_aw_valid, host_w_valid, host_b_ready} <= {3{host_operation == WRITE}};
      {host_ar_valid, host_r_ready} <= {2{host_operation == READ || host_operation == POLL}};
    end
  end

  always @(posedge clk) begin : probes
    if (debug_busy) last_busy <= cycle;
    waiting <= debug_waiting;
    load_started <= load_started + 32'(debug_load_started);
    compute_started <= compute_started + 32'(debug_compute_started);
    store_started <= store_started + 32'(debug_store_started);
    if (debug_load_started || debug_compute_started || debug_store_started) last_progress <= cycle;
  end
endmodule
