// Ports as Vivado HLS names them, for the four small cores beside this file. Like HLS's, each core
// waits in its first state for an instruction and its tokens. They are short rather than fast.
`ifndef PORTS_SVH
`define PORTS_SVH
`include "isa.svh"

`define FIELD(word, name) 32'(word[`VTA_``name``_LSB+:`VTA_``name``_BITS])

`define SLAVE(p) \
    input p``_AWVALID, p``_WVALID, p``_BREADY, p``_ARVALID, p``_RREADY, \
    output p``_AWREADY, p``_WREADY, p``_BVALID, p``_ARREADY, p``_RVALID, \
    input [5:0] p``_AWADDR, p``_ARADDR, input [31:0] p``_WDATA, output [31:0] p``_RDATA

`define MASTER(p, bits) \
    output p``_AWVALID, p``_WVALID, p``_WLAST, p``_BREADY, p``_ARVALID, p``_RREADY, \
    input p``_AWREADY, p``_WREADY, p``_BVALID, p``_ARREADY, p``_RVALID, p``_RLAST, \
    output [31:0] p``_AWADDR, p``_ARADDR, output [7:0] p``_AWLEN, p``_ARLEN, \
    output [bits-1:0] p``_WDATA, input [bits-1:0] p``_RDATA

`define STREAM_IN(p, bits) input [bits-1:0] p``_TDATA, input p``_TVALID, output p``_TREADY
`define STREAM_OUT(p, bits) output [bits-1:0] p``_TDATA, output p``_TVALID, input p``_TREADY

`define RAM(p, bits) \
    output [31:0] p``_Addr_A, output p``_EN_A, output [bits/8-1:0] p``_WEN_A, \
    output [bits-1:0] p``_Din_A, input [bits-1:0] p``_Dout_A

`define USE_RAM(p, bits, index, write, data) \
    assign {p``_Addr_A, p``_EN_A} = {32'((index) * (bits / 8)), 1'b1}; \
    assign {p``_WEN_A, p``_Din_A} = {{bits / 8{write}}, bits'(data)};

// A reader's connections to the master p.
`define READS(p) \
    .clk(ap_clk), .rst_n(ap_rst_n), .ar_valid(p``_ARVALID), .ar_ready(p``_ARREADY), \
    .ar_addr(p``_ARADDR), .ar_len(p``_ARLEN), .r_valid(p``_RVALID), .r_ready(p``_RREADY), \
    .r_last(p``_RLAST), .r_data(p``_RDATA), .aw_valid(p``_AWVALID), .w_valid(p``_WVALID)
`endif
