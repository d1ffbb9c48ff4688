//! The slots of `Ops`, by topic.

mod context;
mod data_path;
mod event;
mod jetty;
mod jfc;
mod jfr;
mod jfs;
mod segment;
mod target;
mod transport_path;
