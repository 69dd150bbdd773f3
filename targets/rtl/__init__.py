"""Hardware designs in Verilog: their manifests, Verilator to run them, Yosys to size them."""
