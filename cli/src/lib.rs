//! The `tidegate` binary: arguments, wiring, output, and the demo.

pub mod tpch;
