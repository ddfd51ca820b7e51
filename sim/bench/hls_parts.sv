// Stand-ins for the Xilinx parts that join the HLS design's four cores.

// An AXI-Stream FIFO. A word can leave on the cycle after it came.
module vta_bench_fifo #(
    parameter int BITS  = 8,
    parameter int DEPTH = 512
) (
    input  bit            clk,
    input  bit            rst_n,
    input  bit [BITS-1:0] in_data,
    input  bit            in_valid,
    output bit            in_ready,
    output bit [BITS-1:0] out_data,
    output bit            out_valid,
    input  bit            out_ready
);
  bit [BITS-1:0] words[DEPTH];
  int unsigned pushed, popped;

  assign in_ready  = pushed - popped != DEPTH;
  assign out_valid = pushed != popped;
  assign out_data  = words[popped%DEPTH];

  always @(posedge clk) begin
    if (in_valid && in_ready) begin
      words[pushed%DEPTH] <= in_data;
      pushed <= pushed + 1;
    end
    if (out_valid && out_ready) popped <= popped + 1;
    if (!rst_n) {pushed, popped} <= '0;
  end
endmodule

// A block RAM with two ports, byte addresses, byte enables and one cycle of latency. It starts
// at zero, as an FPGA's does.
module vta_bench_ram #(
    parameter int BITS  = 128,
    parameter int DEPTH = 1024
) (
    input  bit              clk,
    input  bit              a_en,   b_en,
    input  bit [      31:0] a_addr, b_addr,
    input  bit [BITS/8-1:0] a_wen,  b_wen,
    input  bit [  BITS-1:0] a_din,  b_din,
    output bit [  BITS-1:0] a_dout, b_dout
);
  bit [BITS-1:0] words[DEPTH];
  wire [31:0] a = a_addr / (BITS / 8) % DEPTH, b = b_addr / (BITS / 8) % DEPTH;

  function automatic bit [BITS-1:0] merged(bit [BITS-1:0] old, data, bit [BITS/8-1:0] enables);
    if (&enables) return data;
    merged = old;
    for (int lane = 0; lane < BITS / 8; lane++)
      if (enables[lane]) merged[8*lane+:8] = data[8*lane+:8];
  endfunction

  // Nothing else reads `words`, so it is written in place, after both reads.
  always @(posedge clk) begin
    if (a_en) a_dout <= words[a];
    if (b_en) b_dout <= words[b];
    if (a_en && a_wen != 0) words[a] = merged(words[a], a_din, a_wen);
    if (b_en && b_wen != 0) words[b] = merged(words[b], b_din, b_wen);
  end
endmodule
