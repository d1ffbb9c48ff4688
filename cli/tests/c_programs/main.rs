//! C programs on the drop-in and the plug-in, through `urma sdk` and `urma run`. These need `cc`.

mod check;
mod clients;
mod conformance;
mod drop_in;
mod function_table;
mod machines;
mod network;
mod processes;
mod run;
mod sanitizers;
mod sdk;
mod support;
mod upstream;
mod upstream_tools;
